"""Held-out accuracy of the shipped Keras models at each size. docs/model-definitions.md has the figures."""

import pytest

from paddle_sandbox import frameworks
from tests.support.frameworks import TENSORFLOW
from tests.support.keras_runs import DIGITS, WIDE_AND_DEEP


def fetch():
    frameworks.fetch(TENSORFLOW, print)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("shipped", [WIDE_AND_DEEP, DIGITS], ids=lambda shipped: shipped.module)
def test_every_size_is_within_a_point_of_keras_own_fit(keras_launcher, tmp_path, shipped):
    plain, accuracies = keras_launcher.plain_accuracy(shipped), {}
    print(shipped.module, "fit", plain)
    for name, sizes in {"one": [1], "two": [2], "changing": [2, 1, 2]}.items():
        for number, trainers in enumerate(sizes[:-1], 1):
            keras_launcher.train(shipped, tmp_path / name, trainers, epochs=3 * number)
        log = keras_launcher.train(shipped, tmp_path / name, sizes[-1]).logs[0]
        assert ("Resuming" in log) == (len(sizes) > 1)
        accuracies[name] = keras_launcher.score(shipped, tmp_path / name / "output")["accuracy"]
        print(shipped.module, name, accuracies[name])
    assert accuracies == pytest.approx(dict.fromkeys(accuracies, plain), abs=0.01)
