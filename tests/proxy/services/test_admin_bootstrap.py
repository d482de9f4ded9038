"""`paddle-proxy bootstrap-admin`."""

import subprocess

import pytest

from paddle_core import revisions
from paddle_core.revisions import POLICY
from paddle_sandbox.processes import environment, python_command
from tests.support import policies
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("before")


@pytest.fixture
def bootstrap(sandbox, admin, cluster):
    def run(name, *options):
        command = [
            *python_command("paddle_proxy"),
            "bootstrap-admin",
            name,
            f"--kubeconfig={cluster.kubeconfig}",
            f"--server={admin.server}",
            f"--ca-file={sandbox.folder.secret('ca.crt')}",
            *options,
        ]
        return subprocess.run(command, capture_output=True, text=True, env=environment(), check=False)

    return run


def signed_in(sandbox, result, path):
    assert result.returncode == 0, result.stderr
    path.write_text(result.stdout)
    person = Person.of(sandbox, path.name, path)
    eventually(lambda: person.request("GET", "/paddle/v1/users").status == 200)
    return person


def test_it_makes_an_admin_with_one_more_line(sandbox, bootstrap, before, tmp_path):
    result = bootstrap("root")
    root = signed_in(sandbox, result, tmp_path / "root")
    assert "works for 90 days" in result.stderr
    assert policies.live(root)[POLICY] == before[POLICY] + "g, root, role:admin, *\n"


@pytest.mark.heavy
def test_it_recovers_a_cluster_in_which_nobody_is_an_admin(
    sandbox, bootstrap, admin, cluster, new_user, before, tmp_path
):
    name = new_user("locked").name
    admin.request("PATCH", f"/paddle/v1/users/{name}", {"state": "disabled"})
    # No admin role, a rule that denies, a byte order mark, and old line endings.
    deny, other = f"p, {name}, _cluster, policy, *, deny", "p, bob, alice, pods, get, allow"
    cluster.request(
        "PATCH",
        f"{revisions.PATH}/{revisions.LIVE}",
        {"data": {POLICY: f"\ufeff{other}\r{deny}\r"}},
        {"Content-Type": "application/merge-patch+json"},
    )
    try:
        eventually(lambda: admin.request("GET", "/paddle/v1/users").status == 403)
        recovered = signed_in(sandbox, bootstrap(name), tmp_path / name)
        lines = policies.live(recovered)[POLICY].splitlines()
        assert lines[:2] == [other, f"# Turned off by bootstrap-admin: {deny}"]
    finally:
        patch = {"Content-Type": "application/merge-patch+json"}
        cluster.request("PATCH", f"{revisions.PATH}/{revisions.LIVE}", {"data": before}, patch)
        eventually(lambda: admin.request("GET", "/paddle/v1/users").status == 200)


@pytest.mark.heavy
def test_a_recovery_does_not_open_another_admins_edit_to_being_overwritten(
    sandbox, bootstrap, admin, new_user, before, tmp_path
):
    name = new_user().name
    with policies.added(admin, "g, bob, role:viewer, alice"):
        other = signed_in(sandbox, bootstrap(name), tmp_path / name)
        response = other.request("PUT", policies.PATH, {"files": {POLICY: before[POLICY]}})
        assert response.status == 409
        assert "changed by admin" in response.json["message"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [(["kube-system"], 1, "is reserved"), (["root", "--server=http://localhost"], 2, "https://")],
)
@pytest.mark.heavy
def test_what_it_cannot_do_is_explained(bootstrap, arguments, code, message):
    result = bootstrap(*arguments)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
