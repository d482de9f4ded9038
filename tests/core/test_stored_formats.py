"""Records as clusters hold them. Never edit a sample: a new format gets new samples beside these."""

from paddle_core import accounts, limits, revisions
from paddle_core.compute_resources import Amounts

ACCOUNT_1 = {
    "apiVersion": "v1",
    "kind": "Secret",
    "type": "paddlepaddle.org/account",
    "metadata": {
        "name": "account-carol",
        "namespace": "paddle-system",
        "labels": {"paddlepaddle.org/account": "user"},
        "annotations": {"paddlepaddle.org/namespace": "ready"},
    },
    "data": {
        "account.json": "eyJmb3JtYXQiOiAxLCAibmFtZSI6ICJjYXJvbCIsICJpZCI6ICJrM3g5IiwgImtpbmQiOiAidXNlciIsICJj"
        "cmVhdGVkIjogMTcwMDAwMDAwMCwgInN0YXRlIjogImRpc2FibGVkIiwgInBhc3N3b3JkIjogIiRhcmdvbjJpZCR2PTE5JG09NjU1"
        "MzYsdD0zLHA9NCRjMkZzZEEkYUdGemFBIiwgInRva2VucyI6IFt7InNoYTI1NiI6ICJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJh"
        "YmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiIiwgImNyZWF0ZWQiOiAxNzAwMDAwMDAxLCAiZXhwaXJlcyI6"
        "IDE4MDAwMDAwMDAsICJub3RlIjogImxhcHRvcCJ9XX0="
    },
}

REVISION_1 = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "immutable": True,
    "metadata": {
        "name": "paddle-policy-7",
        "namespace": "paddle-system",
        "annotations": {
            "paddlepaddle.org/change": '{"format": 1, "digest": "860e7942995a", "author": "admin",'
            ' "time": 1700000000, "note": "tidy up", "removed": "dave"}'
        },
    },
    "data": {"policy.csv": "g, carol, role:admin, *\n", "limits.yaml": "format: 1\n"},
}

LIMITS_1 = """\
format: 1
default:
  job:
    images: ["hub.example.com/*"]
    trainers: 10
    pservers: 3
    cpu: 1500m
    memory: 2Gi
    gpus: 1
    runSeconds: 3600
    nodeSelectors: [gpu-model=*]
    tolerations: [nvidia.com/gpu]
  quota: {cpu: 20, memory: 30G, gpus: 4, pods: 50, jobs: 60, secrets: 7}
namespaces:
  team-vision:
    quota: {gpus: 32}
"""


def test_an_account_of_format_1_is_found_and_opened():
    token = accounts.Token("ab" * 32, 1700000001, 1800000000, "laptop")
    password = "$argon2id$v=19$m=65536,t=3,p=4$c2FsdA$aGFzaA"
    expected = accounts.Account("carol", "k3x9", "user", 1700000000, "disabled", password, (token,))
    assert accounts.from_secret(ACCOUNT_1) == expected
    assert accounts.report(ACCOUNT_1) == accounts.READY
    assert accounts.LABEL in ACCOUNT_1["metadata"]["labels"]
    assert accounts.secret_path("carol") == "/api/v1/namespaces/paddle-system/secrets/account-carol"


def test_a_revision_of_format_1_is_found_and_opened():
    change = revisions.Change("admin", 1700000000, "tidy up", "dave")
    files = REVISION_1["data"] | {"tests.yaml": ""}
    assert revisions.history([REVISION_1]) == [revisions.Revision(7, files, change)]
    assert f"{revisions.PATH}/{revisions.LIVE}" == "/api/v1/namespaces/paddle-system/configmaps/paddle-policy"


def test_a_limits_file_of_format_1_is_opened():
    parsed = limits.parse(LIMITS_1)
    assert parsed.default.job == limits.JobLimits(
        ("hub.example.com/*",),
        10,
        3,
        Amounts(1500, 2 * 2**30, 1),
        3600,
        ("gpu-model=*",),
        ("nvidia.com/gpu",),
    )
    assert parsed.default.quota == limits.Quota(Amounts(20_000, 30 * 10**9, 4), 50, 60, 7, 2**40)
    assert parsed.of("team-vision").quota == limits.Quota(Amounts(20_000, 30 * 10**9, 32), 50, 60, 7, 2**40)
