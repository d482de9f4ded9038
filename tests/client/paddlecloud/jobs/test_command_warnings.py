"""The warnings about a command that would fail only once its job has started."""

import pytest

from paddlecloud.jobs import submission
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.progress import Reporter

DDP = 'import torch.distributed as dist\ndist.init_process_group("gloo")\n'


@pytest.fixture
def warn(tmp_path, monkeypatch):
    def prepare(entry, source="", home="/home/ann", **fields):
        monkeypatch.setenv("HOME", home)
        (tmp_path / "train.py").write_text(source)
        reports = []
        submission.prepare(
            str(tmp_path),
            [],
            Overrides(entry=entry, pservers=0, **fields),
            namespace=None,
            gitignore=False,
            reporter=Reporter(reports.append),
            connect=pytest.fail,
        )
        return [report.message for report in reports if report.kind == "warning"]

    return prepare


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        ("--data pfs:data/a.csv", 'a job sees that path as "$HOME/data/a.csv"'),
        ("--data=pfs:data; ls", 'a job sees that path as "$HOME/data"'),
        ("'$HOME/a.csv'", '"$HOME/a.csv" is quoted'),
        ("'--data=~/a.csv'", '"~/a.csv" is quoted'),
        ("--data /home/ann/a.csv", '"/home/ann/a.csv" is in your home on this machine'),
        ("~/jobs/best/model.pt", "write jobs/best-*"),
        ('"$HOME/jobs/best"', "write jobs/best-*"),
    ],
)
def test_a_path_that_the_job_would_not_find_is_named(warn, words, warning):
    (message,) = warn(f"python train.py {words}", after=["best"])
    assert warning in message


@pytest.mark.parametrize(
    "words",
    [
        '$HOME/a.csv ~/b.csv "$HOME/c.csv"',
        "/pfs/main/home/ann/a.csv /home/anna/a.csv ipfs:hash",
        "&& sh -c '$HOME/run.sh'",
        "&& paddlectl cp model.pt pfs:models",
        "~/jobs/best-*/model.pt ~/jobs/other/model.pt out/jobs/best/",
    ],
)
def test_a_path_that_works_brings_no_warning(warn, words):
    assert warn(f"python train.py {words}", after=["best"]) == []


@pytest.mark.parametrize("home", ["/", "/pfs/main/home/ann"])
def test_a_home_that_jobs_see_too_brings_no_warning(warn, home):
    assert warn("python train.py /pfs/main/home/ann/a.csv", home=home) == []


@pytest.mark.parametrize("framework", [None, "paddle"])
def test_a_process_group_needs_a_pytorch_job(warn, framework):
    (message,) = warn("python train.py", DDP, framework=framework)
    assert "set the framework to pytorch, or run `torchrun train.py`" in message


@pytest.mark.parametrize(
    ("entry", "source", "framework"),
    [
        ("python train.py", DDP, "pytorch"),
        ("python train.py", DDP, "lightning"),
        ("python train.py --prepare && torchrun train.py", DDP, None),
        ("python train.py", f"os.environ['MASTER_ADDR'] = 'localhost'\n{DDP}", None),
        ("python train.py", "import torch", None),
    ],
)
def test_a_process_group_that_is_set_up_brings_no_warning(warn, entry, source, framework):
    assert warn(entry, source, framework=framework) == []
