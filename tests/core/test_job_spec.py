"""A job's defaults and old spellings."""

import pytest

from paddle_core import job_spec
from paddle_core.compute_resources import Amounts
from tests.support.jobs import job

GI = 2**30


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"pservers": 0, "port": 7164, "passes": 1, "fault_tolerant": False, "backoff_limit": 0}),
        (
            {},
            {
                "start_deadline_seconds": 1800,
                "active_deadline_seconds": 0,
                "ttl_seconds": None,
                "framework": "paddle",
            },
        ),
        ({"pserver": {}}, {"pservers": 1}),
        ({"pserver": {"min-instance": 2, "max-instance": 5}}, {"pservers": 2}),
        ({"trainer": {"min-instance": 3, "max-instance": None}}, {"max_trainers": 3, "backoff_limit": 0}),
        ({"trainer": {"max-instance": 3}}, {"fault_tolerant": True, "backoff_limit": 3}),
        (
            {"trainer": {"max-instance": 3}, "fault_tolerant": False},
            {"fault_tolerant": False, "backoff_limit": 0},
        ),
        ({"backoffLimit": 0}, {"fault_tolerant": True, "backoff_limit": 0}),
        ({"trainer": {"passes": 7}}, {"passes": 7}),
        ({"ttlSecondsAfterFinished": 0}, {"ttl_seconds": 0}),
    ],
)
def test_what_is_left_out_has_its_default(spec, expected):
    read = job_spec.read(job("j", **spec))
    assert {field: getattr(read, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("resources", "requests", "limits"),
    [
        ({}, Amounts(1000, GI), Amounts(1000, GI)),
        ({"limits": {"cpu": "500m"}}, Amounts(500, GI), Amounts(500, GI)),
        ({"requests": {"memory": "2Gi"}, "limits": {"cpu": 2}}, Amounts(2000, 2 * GI), Amounts(2000, 2 * GI)),
        ({"requests": {"cpu": 0.1}, "limits": {"cpu": 2}}, Amounts(100, GI), Amounts(2000, GI)),
        ({"requests": {"alpha.kubernetes.io/nvidia-gpu": 2}}, Amounts(1000, GI, 2), Amounts(1000, GI, 2)),
    ],
)
def test_a_request_and_a_limit_stand_in_for_each_other(resources, requests, limits):
    role = job_spec.read(job("j", trainer={"resources": resources})).trainer
    assert (role.requests, role.limits) == (requests, limits)
