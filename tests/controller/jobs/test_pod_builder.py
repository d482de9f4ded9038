"""What a pod is given: its bounds and its volumes."""

from pathlib import Path

from paddle_controller.base.settings import Settings, Volume
from paddle_controller.jobs import pod_builder
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import Member
from tests.controller.jobs.observed_jobs import make_spec

SETTINGS = Settings("dc", Path("/pfs"), Volume.read("nfs://server/x"), 10000, (), (), 60, 300)
T1, P1 = Member("trainer", 1), Member("pserver", 1)


def pod(job, member=T1):
    return pod_builder.build_pod(
        job, Membership(job.name, job.min_trainers, job.pservers), member, 1, SETTINGS
    )["spec"]


def test_a_pod_has_bounds_no_token_and_only_its_own_volumes():
    spec = pod(make_spec(trainer={"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "8Gi"}}}))
    bounds = {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "1", "memory": "8Gi"}}
    assert spec["containers"][0]["resources"] == bounds
    assert spec["automountServiceAccountToken"] is False
    assert spec["volumes"][:3] == [
        {"name": "home", "persistentVolumeClaim": {"claimName": "paddle-home"}},
        {"name": "public", "persistentVolumeClaim": {"claimName": "paddle-public", "readOnly": True}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}},
    ]


def test_a_pserver_runs_the_trainers_line_unless_it_has_its_own():
    jobs = make_spec(1, 2), make_spec(1, 2, pserver={"entrypoint": "serve"})
    assert [pod(job, P1)["containers"][0]["command"][-1] for job in jobs] == ["python train.py", "serve"]
