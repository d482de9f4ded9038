"""Lightning, and several processes in a pod. The nodes only advertise their GPUs, so CPUs do the work."""

import pytest

from tests.support.examples import assert_learned_together, train

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

TWO_GPUS = {"resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 2}}}
# PyTorch takes no more threads than the machine has cores, so this shows the variable itself.
SHOW_THREADS = {
    "show.py": "import os, train; print(f\"threads={os.environ['OMP_NUM_THREADS']};\"); train.main()"
}


def test_lightning_with_one_device_a_pod_trains_as_a_pytorch_job(pytorch_farm):
    # The variable stands for Trainer(num_nodes=2).
    spec = {"framework": "pytorch", "env": [{"name": "PL_TRAINER_NUM_NODES", "value": "2"}]}
    assert_learned_together(train(pytorch_farm, "lightning", spec=spec))


def test_lightning_starts_a_process_for_each_device_of_a_pod(pytorch_farm):
    # On GPUs, Lightning would count the devices itself.
    spec = {"env": [{"name": "PL_TRAINER_DEVICES", "value": "2"}]}
    ranks = train(pytorch_farm, "lightning", TWO_GPUS, spec=spec, processes=2)
    assert_learned_together(ranks, 4)
    assert [rank.threads for rank in ranks] == [1] * 4


def test_a_lightning_job_runs_under_torchrun_too(pytorch_farm):
    assert_learned_together(train(pytorch_farm, "lightning", {"entrypoint": "torchrun train.py"}))


def test_a_plain_script_in_a_pod_with_several_gpus_is_one_rank_with_all_the_cores(pytorch_farm):
    files = {"show.py": "import os; assert os.environ['LOCAL_RANK'] == '0'\n" + SHOW_THREADS["show.py"]}
    ranks = train(pytorch_farm, "pytorch-ddp", TWO_GPUS | {"entrypoint": "python show.py"}, files=files)
    assert_learned_together(ranks)
    assert [rank.log.count("threads=2;") for rank in ranks] == [1, 1]


@pytest.mark.parametrize(
    ("options", "limits"),
    [("", {"cpu": 4, "nvidia.com/gpu": 2}), ("--nproc-per-node 2", {"cpu": 4})],
    ids=["one a GPU", "as the line says"],
)
def test_torchruns_processes_share_out_the_cores_of_their_pod(pytorch_farm, options, limits):
    trainer = {"entrypoint": f"torchrun {options} show.py", "resources": {"limits": limits}}
    ranks = train(pytorch_farm, "pytorch-ddp", trainer, files=SHOW_THREADS, processes=2)
    assert_learned_together(ranks, 4)
    assert [rank.log.count("threads=2;") for rank in ranks] == [2] * 4
