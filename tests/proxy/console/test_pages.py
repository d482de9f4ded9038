"""A researcher's pages, on a cluster in which nothing runs. tests/browser has jobs that do."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote, urlsplit

import pytest

from paddle_proxy.accounts import tokens
from paddle_proxy.console.pages import log_viewer
from tests.support import console_clients, policies, storage
from tests.support.apis import JOBS, MERGE, create, jobs_path, stored
from tests.support.console_clients import PASSWORD, ConsoleClient
from tests.support.people import Person
from tests.support.waiting import eventually

MANIFEST = """\
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: {name}
spec:
  suspend: true
  trainer:
    entrypoint: python train.py
    {field}: 2
"""


def listed(page):
    return [tag["href"].rpartition("/")[2] for tag in page.tags("a") if tag.get("id", "").startswith("job-")]


def test_jobs_are_filtered_by_phase_name_label_and_namespace(admin, new_user, chief):
    surfer = console_clients.signed_in(admin, (user := new_user()).name)
    assert f"No jobs in {user.name} yet" in surfer.get("").text
    create(user, "resnet-a", metadata={"labels": {"team": "Vision"}})
    create(user, "resnet-b", suspend=None)
    create(user, "bert")
    eventually(lambda: "Suspended 2" in surfer.get("").text)
    for query, names in {
        "phase=Suspended": {"resnet-a", "bert"},
        "search=NET": {"resnet-a", "resnet-b"},
        "search=net&phase=Pending&page=7": {"resnet-b"},
        "search=team%3Dvision": {"resnet-a"},
        "search=gpt": set(),
        "namespace=*": {"resnet-a", "resnet-b", "bert"},
    }.items():
        assert set(listed(surfer.get(f"?{query}"))) == names, query
    assert "bert" in listed(chief.get("?namespace=*&search=bert"))


@pytest.mark.parametrize("path", ["", "jobs/{}/{}"])
def test_the_wait_for_a_change_ends_at_one_and_not_before(user, surfer, path):
    create(user, name := f"news-{len(path)}", kill=True)
    eventually(lambda: stored(user, name).get("status", {}).get("phase") == "Killed")
    eventually(lambda: not stored(user, name)["metadata"].get("finalizers"))
    page = surfer.get(path.format(user.namespace, name))
    wait = next(tag["data-wait"] for tag in page.tags() if "data-wait" in tag)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(surfer.send, "GET", wait)
        assert surfer.send("GET", wait.replace("?", "?seconds=1&")).status == 204
        assert not waiting.done()
        user.request("PATCH", jobs_path(user.namespace, name), {"metadata": {"labels": {"a": "b"}}}, MERGE)
        assert waiting.result(10).status == 204


def test_a_wait_from_a_version_that_is_gone_is_refused_so_that_the_page_does_not_spin(user, surfer):
    assert surfer.send("GET", f"/console/changes?namespace={user.namespace}&version=1").status == 410


def test_the_form_makes_the_job_that_it_shows_as_yaml(user, surfer):
    fields = {"name": "formed", "image": "python:3.12", "framework": "paddle", "command": "echo 'a: b'"}
    fields |= {
        "folder": "code",
        "fewest": 2,
        "most": 4,
        "pservers": 1,
        "cpu": "500m",
        "memory": "2Gi",
        "gpus": 1,
    }
    fields |= {"env": "RATE=1e3\r\n\r\nexport FAST=y\r\n"}
    assert "no such file or folder" in surfer.post("submit", **fields).content("folder-about")
    (storage.home(user) / "code").mkdir()
    assert "write NAME=VALUE" in surfer.post("submit", **fields | {"env": "A"}, do="yaml").content(
        "env-about"
    )
    assert "This job is valid" in surfer.post("submit", **fields, do="check").text
    assert stored(user, "formed") is None
    text = surfer.post("submit", **fields, do="yaml").content("yaml")
    assert surfer.post("submit", **fields).path == f"/console/jobs/{user.namespace}/formed"
    assert surfer.post("submit", yaml=text.replace("formed", "written"), folder="code").status == 200
    each = {"cpu": "500m", "memory": "2Gi"}
    assert stored(user, "written")["spec"] == (spec := stored(user, "formed")["spec"])
    assert spec["env"] == [{"name": "RATE", "value": "1e3"}, {"name": "FAST", "value": "y"}]
    assert spec["pserver"] == {"min-instance": 1, "resources": {"limits": each}}
    assert spec["trainer"] == {
        "entrypoint": "echo 'a: b'",
        "workspace": f"/pfs/main/home/{user.namespace}/code",
        "min-instance": 2,
        "max-instance": 4,
        "resources": {"limits": each | {"nvidia.com/gpu": 1}},
    }


def test_a_folders_own_manifest_is_offered_and_runs_in_that_folder(user, surfer):
    text = "# Mine.\n" + MANIFEST.format(name="found", field="min-instance")
    storage.plant(storage.home(user), {"project/job.yaml": text.replace("\n", "\r\n").encode("utf-16")})
    page = surfer.get("submit?folder=project")
    assert (page.content("yaml"), page.value("folder")) == (text, "project")
    assert "Line 10" in surfer.post("submit", yaml=text.replace("min-", "mni-"), folder="project").text
    assert surfer.post("submit", yaml=text, folder="project").status == 200
    assert stored(user, "found")["spec"]["trainer"]["workspace"] == f"/pfs/main/home/{user.namespace}/project"


def test_a_forms_faults_stand_at_their_fields_and_nothing_typed_is_lost(surfer):
    wrong = {"name": "Bad Name", "memory": "4GB", "most": 1000, "env": "1=a", "gpus": "two"}
    page = surfer.post("submit", command="python mine.py", **wrong)
    assert page.status == 422 and page.value("command") == "python mine.py"
    assert {tag["name"] for tag in page.tags() if "aria-invalid" in tag} == wrong.keys()
    assert 'did you mean "4G" or "4Gi"?' in page.content("memory-about")


@pytest.mark.parametrize("spelling", ["{}", "\ufeff{}", "\n\n{}"])
def test_yamls_faults_stand_at_their_lines(surfer, spelling):
    text = spelling.format(MANIFEST.format(name="typo", field="min-instanse"))
    page = surfer.post("submit", yaml=text.replace("\n", "\r\n"))
    (link,) = (tag for tag in page.tags("a") if "data-line" in tag)
    assert (page.status, link["data-line"], link["data-column"]) == (422, str(text.count("\n")), "5")
    assert 'did you mean "min-instance"?' in page.text and page.content("yaml") == text


def test_a_job_is_scaled_resumed_suspended_killed_run_again_and_deleted(user, surfer):
    page = surfer.post("submit", yaml=MANIFEST.format(name="steered", field="min-instance"))
    path, uid = page.path, page.value("uid")

    def after(button, **fields):
        assert surfer.post(f"{path}/{button}", uid=uid, **fields).status == 200
        return stored(user, "steered")["spec"]

    assert after("scale", fewest=1, most=3)["trainer"]["max-instance"] == 3
    assert (
        "over this namespace's limit of 64" in surfer.post(f"{path}/scale", uid=uid, fewest=1, most=65).text
    )
    assert "suspend" not in after("resume")
    eventually(lambda: surfer.get(path).content("why") == stored(user, "steered")["status"]["message"])
    assert after("suspend")["suspend"] is True
    assert "later job of the same name" in surfer.post(f"{path}/kill", uid="an-earlier-one").text
    assert after("kill")["kill"] is True
    eventually(lambda: "Run again" in surfer.get(path).text)
    copy = surfer.post("submit", yaml=surfer.get("submit?like=steered").content("yaml")).path.rpartition("/")[
        2
    ]
    assert re.fullmatch(r"steered-\w{5}", copy) and stored(user, copy)["spec"].keys() == {"trainer"}
    assert "steered is deleted" in surfer.post(f"{path}/delete", uid=uid).text
    eventually(lambda: "it may have been deleted" in surfer.get(path).text)


def test_a_jobs_page_shows_what_it_may_and_says_what_it_may_not(user, surfer, admin, cluster):
    uid = create(user, "past", kill=True)["metadata"]["uid"]
    eventually(lambda: stored(user, "past").get("status", {}).get("phase") == "Killed")
    cluster.request("PATCH", f"{jobs_path(user.namespace, 'past')}/status", {"status": {"attempt": 2}}, MERGE)
    progress = {"format": 1, "job": uid, "passes": 2, "shards": 10, "done": 13, "held": 2, "failing": 0}
    long = b"early\n" + b"x" * log_viewer.KEPT_BYTES + b"\nlate\n"
    files = {
        "attempt-1/trainer-0.log": b"first\n",
        "attempt-2/trainer-0.log": long,
        "attempt-2/pserver-0.log": b"",
    }
    storage.plant(storage.home(user) / f"logs/past-{uid[:8]}", files)
    storage.plant(
        storage.home(user),
        {f"checkpoints/past-{uid[:8]}/shards/progress.json": json.dumps(progress).encode()},
    )

    def log(query):
        page = surfer.get(f"jobs/{user.namespace}/past?{query}")
        return surfer.get(
            next(tag["data-stream"] for tag in page.tags() if "data-stream" in tag)
        ).response.body

    assert (log("attempt=1"), log("worker=pserver-0")) == (b"first\n", b"")
    assert log("") == long[-log_viewer.KEPT_BYTES :]
    assert (
        surfer.get(f"jobs/{user.namespace}/past").content("shards") == "pass 2 of 2: 3 of 10 done, 2 in hand"
    )
    with policies.added(admin, *(f"p, {user.name}, *, {one}, *, deny" for one in ("events", "files"))):
        page = surfer.get(f"jobs/{user.namespace}/past")
    assert page.status == 200 and "may not list events" in page.text and "pass 2" not in page.text


def test_a_viewer_gets_no_buttons(user, surfer, admin, bob):
    create(bob, "looked-at")
    with policies.added(admin, f"g, {user.name}, role:viewer, bob"):
        pages = [surfer.get(path) for path in ("?namespace=bob", "jobs/bob/looked-at", "files?namespace=bob")]
    assert [[tag["action"] for tag in page.tags("form") if "method" in tag] for page in pages] == [
        ["/console/sign-out"]
    ] * 3
    assert surfer.get("submit?namespace=bob").value("namespace") == user.namespace
    assert "New job" not in pages[0].text
    bob.request("DELETE", jobs_path("bob", "looked-at"))


def test_files_are_browsed_published_and_deleted(user, surfer):
    home, name = storage.home(user), "a\nb %41 .txt"
    assert surfer.post("files/folder", name="data").status == 200
    storage.plant(home / "data", {name: b"rows", **{f"many/{n:03}": b"" for n in range(201)}})
    assert "Page 2 of 2, 201 in all" in surfer.get("files?path=data/many&page=2").text
    entry = next(
        tag["value"] for tag in surfer.get("files?path=data").tags("input") if "txt" in tag.get("value", "")
    )
    page = surfer.post("files/publish?path=data", entry=entry, days=1)
    link = urlsplit(page.content("link"))._replace(scheme="", netloc="").geturl()
    assert ConsoleClient(user).get(link).source == "rows"
    assert link not in surfer.get("files").source
    assert "no longer works" in surfer.post("files/revoke", id=page.value("id")).text
    assert ConsoleClient(user).get(link).status == 404
    assert surfer.post("files/delete?path=data", entry="").status == 422
    assert surfer.post("files/delete?path=data", entry=entry).status == 200
    assert [one.name for one in (home / "data").iterdir()] == ["many"]
    assert surfer.get(f"files?path={quote('../alice')}").status == 400


def test_the_quota_and_the_storage_are_bars(admin, new_user):
    surfer = console_clients.signed_in(admin, (user := new_user()).name)
    create(user, "one")
    storage.plant(storage.home(user), {"half": b"x" * 2**19})
    with policies.limited(
        admin, f"format: 1\nnamespaces: {{{user.name}: {{quota: {{jobs: 4, storage: 1Mi}}}}}}"
    ):
        eventually(lambda: "Jobs 1 of 4" in surfer.get("quota").text)
        bars = surfer.get("quota").tags("meter") + surfer.get("quota/storage").tags("meter")
    shares = {bar.get("aria-label"): float(bar["value"]) for bar in bars}
    assert (shares["Jobs"], shares["CPUs"], round(shares["Storage"], 1)) == (0.25, 0, 0.5)


def test_a_downloaded_kubeconfig_works(user, surfer, tmp_path):
    (file := tmp_path / "config").write_bytes(surfer.post("account/kubeconfig").response.body)
    assert Person.of(user.sandbox, user.name, file).kubectl("auth", "can-i", "create", JOBS).stdout == "yes\n"
    assert surfer.get("ca").source == user.sandbox.folder.secret("ca.crt").read_text()


def test_changes_to_own_tokens_are_audited_whether_refused_or_not(user, surfer, proxy_audit):
    holder = replace(user, token=surfer.post("account/tokens", days=1).content("token"))
    token = holder.request("GET", "/paddle/v1/me").json["token"]["id"]
    surfer.post("account/tokens", days=367)
    surfer.post("account/revoke", id=token)
    holder.request("POST", "/paddle/v1/me/tokens")

    def changes():
        lines = (one for one in proxy_audit.events() if one["resource"] == "tokens" and one["verb"] != "list")
        return [(one["verb"], one["name"], one["status"]) for one in lines]

    eventually(lambda: len(changes()) == 4)
    assert changes() == [
        ("create", token, 200),
        ("create", "", 422),
        ("delete", token, 303),
        ("create", "", 401),
    ]


def test_own_tokens_work_until_revoked_and_cannot_make_more(user, surfer):
    text = surfer.post("account/tokens", note=tokens.LOGIN_NOTE, days=1).content("token")
    holder = replace(user, token=text)
    assert text not in surfer.get("account").source
    assert holder.request("POST", "/paddle/v1/me/tokens").status == 403
    assert surfer.post("account/tokens", days=367).status == 422
    assert (
        surfer.post("account/revoke", id=holder.request("GET", "/paddle/v1/me").json["token"]["id"]).status
        == 200
    )
    assert holder.request("GET", "/paddle/v1/me").status == 401


def test_a_new_password_ends_all_that_the_old_one_gave_but_this_sign_in(admin, new_user):
    here, there = console_clients.signed_in(admin, (user := new_user()).name), ConsoleClient(user)
    there.sign_in(user.name)
    (copy := ConsoleClient(user)).jar = dict(here.jar)
    holder = replace(user, token=here.post("account/tokens", days=1).content("token"))
    assert (
        "passwords differ"
        in here.post("account/password", old=PASSWORD, password="brand new", again="x").text
    )
    assert here.post("account/password", old=PASSWORD, password="brand new", again="brand new").status == 200
    assert here.signed_in and not there.signed_in and not copy.signed_in
    assert [one.request("GET", "/paddle/v1/me").status for one in (holder, user)] == [401, 200]
