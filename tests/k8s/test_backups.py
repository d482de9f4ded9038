"""`paddlectl admin backup` and `restore`."""

import json
import shutil
import stat
import time

import pytest

from paddle_core import accounts, revisions
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from paddlecloud.errors import Error
from paddlectl.cluster import backup_format, restore_plan
from tests.support import policies
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.storage import home
from tests.support.waiting import eventually

ME = "/paddle/v1/me"


@pytest.mark.heavy
def test_an_empty_cluster_gets_back_tokens_passwords_policy_links_and_homes(operate, tmp_path):
    file, sandbox = tmp_path / "backup.json", Sandbox(tmp_path / "sandbox", nodes=NodeSettings(count=0))
    with sandbox:
        admin, alice, bob = (Person.of(sandbox, name) for name in ("admin", "alice", "bob"))
        (home(alice) / "model").write_text("weights")
        link = alice.request("POST", "/paddle/v1/namespaces/alice/links", {"path": "model"}).json["target"]
        assert alice.request("PUT", f"{ME}/password", {"new": "correct horse"}).status == 200
        assert admin.request("POST", "/paddle/v1/teams", {"name": "vision"}).status == 201
        admin.paddlectl("admin", "user", "disable", "bob")
        for line in ("g, alice, role:member, vision", "p, alice, vision, links, create, deny"):
            policies.put(admin, {revisions.POLICY: f"{policies.live(admin)[revisions.POLICY]}{line}\n"})
        policy, history = policies.live(admin), admin.request("GET", f"{policies.PATH}/revisions").json
        operate(admin, "backup", file)
    shutil.rmtree(sandbox.folder.root / "etcd")

    with sandbox:
        admin, alice, bob, cluster = (
            Person.of(sandbox, name) for name in ("admin", "alice", "bob", "cluster")
        )
        assert admin.request("GET", ME).status == 401
        assert "no account can sign in" in operate(admin, "doctor", check=False).stdout

        assert "restored 4 accounts" in operate(admin, "restore", file).stdout

        for namespace in ("alice", "vision"):
            path = f"/apis/paddlepaddle.org/v1/namespaces/{namespace}/trainingjobs"
            eventually(lambda path=path: alice.request("POST", path, job("again")).status == 201, 60)
        # The namespace takes jobs a moment before the controller reports it ready, which opens the home.
        eventually(lambda: alice.request("GET", "/paddle/v1/namespaces/alice/files").status == 200)
        assert alice.paddlectl("cat", "/pfs/main/home/alice/model").stdout == "weights"
        assert not list(sandbox.folder.storage.glob("archive/*"))
        assert alice.request("GET", link, headers={"Authorization": None}).body == b"weights"
        login = {"username": "alice", "password": "correct horse"}
        assert alice.request("POST", "/paddle/v1/login", login, {"Authorization": None}).status == 201
        assert bob.request("GET", ME).status == 401
        assert policies.live(admin) == policy
        assert admin.request("GET", f"{policies.PATH}/revisions").json == history
        (owner,) = cluster.request("GET", f"{accounts.PATH}/links-alice").json["metadata"]["ownerReferences"]
        assert owner["uid"] == cluster.request("GET", accounts.secret_path("alice")).json["metadata"]["uid"]


def test_nothing_is_overwritten_unless_asked(operate, admin, new_user, tmp_path):
    user, file = new_user(), tmp_path / "backup.json"
    file.write_text("an earlier one")
    assert "--force" in operate(admin, "backup", file, check=False).stderr
    assert file.read_text() == "an earlier one"
    operate(admin, "backup", file, "--force")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and list(tmp_path.iterdir()) == [file]
    assert user.token not in file.read_text()
    admin.paddlectl("admin", "user", "disable", user.name)

    refused = operate(admin, "restore", file, check=False)
    assert refused.returncode == 1 and f"these differ: secret/account-{user.name}" in refused.stderr
    assert "replace" in operate(admin, "restore", file, "--overwrite", "--dry-run").stdout
    assert user.request("GET", ME).status == 401

    restored = operate(admin, "restore", "-", "--overwrite", input=file.read_text())
    assert "restored 1 account to " in restored.stdout
    eventually(lambda: user.request("GET", ME).status == 200)


def stored(item):
    return item | {"metadata": item["metadata"] | {"resourceVersion": "7"}}


def account(name, identity="one", state="active"):
    return backup_format.portable(accounts.to_secret(accounts.Account(name, identity, "user", 0, state)))


def policy(text, author="chief", name=revisions.LIVE):
    files = dict.fromkeys(revisions.FILES, text)
    return backup_format.portable(revisions.to_config_map({"name": name}, files, revisions.Change(author, 0)))


SAVED = [account("a"), account("b"), policy("ours"), policy("ours", name="paddle-policy-2")]
NEW = [policy("shipped", revisions.SHIPPED)]
USED = [account("a", state="disabled"), policy("theirs")]


@pytest.mark.parametrize(
    ("present", "mode", "expected"),
    [
        ([], "careful", ("account-a account-b paddle-policy", "", "paddle-policy-2")),
        (NEW, "careful", ("account-a account-b", "paddle-policy", "paddle-policy-2")),
        (SAVED, "careful", ("", "", "")),
        (SAVED[1:], "careful", "only in the backup: secret/account-a"),
        ([*NEW, account("c")], "careful", "in use"),
        ([policy("theirs")], "careful", "differ: configmap/paddle-policy"),
        (USED, "keep-existing", ("account-b", "", "")),
        (USED, "overwrite", ("account-b", "account-a paddle-policy", "")),
        ([account("a", "another")], "overwrite", "other accounts now have these names: secret/account-a"),
    ],
)
def test_a_plan(present, mode, expected):
    if isinstance(expected, str):
        with pytest.raises(Error, match=expected):
            restore_plan.plan(SAVED, list(map(stored, present)), mode)
    else:
        plan = restore_plan.plan(SAVED, list(map(stored, present)), mode)
        parts = (plan.create, plan.replace, plan.history)
        assert tuple(" ".join(entry["metadata"]["name"] for entry in part) for part in parts) == expected


def test_a_policy_that_replaces_one_in_use_is_credited_to_the_restore():
    began = int(time.time())
    (written,) = restore_plan.plan([policy("ours")], [stored(policy("theirs"))], "overwrite").replace
    change = revisions.change_of(written)
    assert change.author == "(restore)" and change.time >= began
    assert revisions.files_of(written) == revisions.files_of(policy("ours"))
    assert restore_plan.plan([policy("ours")], [written], "careful").replace == []


def test_a_policy_that_replaces_the_shipped_one_keeps_its_author():
    (written,) = restore_plan.plan(SAVED, list(map(stored, NEW)), "careful").replace
    assert revisions.change_of(written).author == "chief"


def test_a_restored_edit_of_the_config_map_still_has_to_pass_the_tests():
    edited = policy("ours") | {"data": policy("edited")["data"]}
    (written,) = restore_plan.plan([edited], [stored(policy("theirs"))], "overwrite").replace
    assert revisions.change_of(written) is None


GOOD = backup_format.encode(SAVED, "https://cluster.example.com", 0)
TOKEN = {"kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": {"name": "t"}}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "not JSON"),
        (GOOD[:-50], "cut short"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "did not write it"),
        (json.dumps(json.loads(GOOD) | {"format": 2}).encode(), "later release"),
        (GOOD.replace(b"ours", b"mine"), "checksum"),
        (backup_format.encode([TOKEN], "", 0), "no backup holds"),
        (backup_format.encode([{"kind": "Pod", "metadata": {"name": "p"}}], "", 0), "no backup holds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(data, complaint):
    with pytest.raises(ValueError, match=complaint):
        backup_format.decode(data)


def test_a_bom_and_crlf_change_nothing():
    assert backup_format.decode(b"\xef\xbb\xbf" + GOOD.replace(b"\n", b"\r\n")) == sorted(
        SAVED, key=backup_format.key_of
    )
