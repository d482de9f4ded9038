import pytest

from tests.runtime.trainers import Trainers


@pytest.fixture
def trainers(tmp_path):
    group = Trainers(tmp_path)
    yield group
    group.stop()


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    """For a queue in the test's own process. Gives the folder that it is stored in."""
    monkeypatch.chdir(tmp_path)
    for name in ("PADDLE_CLOUD_ATTEMPT", "PADDLE_CLOUD_CHECKPOINT_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "checkpoints" / "shards"
