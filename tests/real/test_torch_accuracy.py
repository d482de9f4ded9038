"""The shipped PyTorch model's accuracy over several seeds, which docs/model-definitions.md quotes."""

import statistics

import pytest

pytestmark = pytest.mark.timeout(1800)

MAKES_OWN_NETWORK = True  # It needs only loopback, and may have to download PyTorch.
SEEDS = 5


def test_the_mean_accuracy_at_each_size_is_within_half_a_point_of_a_plain_loops(torch_launcher, tmp_path):
    plain = torch_launcher.plain_accuracy(SEEDS)
    for processes in (1, 2):
        runs = []
        for seed in range(SEEDS):
            folder = tmp_path / f"{processes}-{seed}"
            torch_launcher.train_digits(folder, processes, seed=seed).check()
            runs.append(torch_launcher.score(folder / "output")["accuracy"])
        print(f"{processes} processes:", runs)
        assert statistics.mean(runs) == pytest.approx(plain, abs=0.005)
