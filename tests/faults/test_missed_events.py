"""A change made at one replica takes effect at another, even if the other's watch missed the event."""

import json
import signal
import subprocess
from dataclasses import replace

import pytest

from paddle_sandbox.processes import environment
from tests.support import policies, replicas
from tests.support.apis import JOBS, jobs_path, next_event, opened
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

# So that etcd's compaction decides which versions can still be watched from.
API_SERVER_OPTIONS = ["--watch-cache=false"]


@pytest.fixture(scope="module")
def second(own, tmp_path_factory):
    """Its watches last 4 s, which tells them from the first replica's."""
    with replicas.replica(own.sandbox, tmp_path_factory.mktemp("second"), "--stale-seconds=29") as running:
        yield running


def status(person):
    return person.request("GET", jobs_path(person.namespace)).status


def compact(sandbox):
    cluster, secret = sandbox.cluster, sandbox.folder.secret

    def etcdctl(*arguments):
        tls = f"--cacert={secret('etcd-ca.crt')}", f"--cert={secret('etcd-client.crt')}"
        options = *tls, f"--key={secret('etcd-client.key')}", f"--endpoints={cluster.state.url('etcd')}"
        return subprocess.check_output(
            [cluster.programs / "etcdctl", *options, *arguments], env=environment()
        )

    etcdctl("compact", str(json.loads(etcdctl("get", "none", "-w", "json"))["header"]["revision"]))


def test_a_token_revoked_at_one_replica_ends_its_watches_and_requests_at_both(own, second):
    user = own.new_user()
    tokens = f"/paddle/v1/users/{user.name}/tokens"
    issued = own.admin.request("POST", tokens, {}).json
    here, path = replace(user, token=issued["token"]), f"{jobs_path(user.name)}?watch=true"
    there = second.seen_by(here)
    with opened(here, path) as near, opened(there, path) as far:
        assert own.admin.request("DELETE", f"{tokens}/{issued['id']}").status == 200
        assert [next_event(events, "ERROR")["code"] for events in (near, far)] == [401, 401]
    assert [status(one) for one in (here, there, second.seen_by(user))] == [401, 401, 200]


def test_a_replica_whose_version_was_compacted_away_gets_a_410_and_catches_up(own, second):
    leaver, denied = own.new_user(), own.new_user()
    eventually(lambda: status(second.seen_by(leaver)) == status(second.seen_by(denied)) == 200)
    audit = own.api_audit()

    def watches(stage):
        ours = (one for one in audit.events() if one["requestURI"].endswith("timeoutSeconds=4"))
        return {one["auditID"]: one["requestURI"] for one in ours if one["stage"] == stage}

    eventually(
        lambda: len({uri.partition("&resourceV")[0] for uri in watches("ResponseStarted").values()}) >= 4
    )
    # Frozen until its watches have ended in order, so that it next asks from where they stopped.
    second.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: watches("ResponseStarted").keys() <= watches("ResponseComplete").keys())
        assert (
            own.admin.request("PATCH", f"/paddle/v1/users/{leaver.name}", {"state": "disabled"}).status == 200
        )
        rules = policies.live(own.admin)["policy.csv"]
        policies.put(own.admin, {"policy.csv": f"{rules}\np, {denied.name}, *, {JOBS}, *, deny\n"})
        compact(own.sandbox)
    finally:
        second.process.send_signal(signal.SIGCONT)
    eventually(lambda: (status(second.seen_by(leaver)), status(second.seen_by(denied))) == (401, 403))
    assert "too old" in second.log.read_text()
