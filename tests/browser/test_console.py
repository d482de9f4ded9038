"""The console in a real browser."""

import http.client
import json
import os
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from paddle_sandbox import ports
from tests.controller.jobs import cluster_jobs
from tests.support import console_clients, issuers, policies, replicas, storage
from tests.support.apis import jobs_path
from tests.support.jobs import job

pytestmark = pytest.mark.heavy

TRAIN = r"""
import os, time
from paddle_shards import Queue
print("\x1b[32mbegun\x1b[0m <img src=x onerror=alert(1)>\n10%\r100%", flush=True)
while not os.path.exists("go"):
    time.sleep(0.1)
with Queue(["a", "b", "c"]) as queue:
    print("trained on", len(list(queue)), "shards")
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def tab_to(page, name):
    """By the keyboard alone. The focus must show."""
    wanted = """name => [...(document.activeElement.labels ?? []), document.activeElement]
        .some(one => one.textContent.trim() === name)"""
    for _ in range(60):
        if page.evaluate(wanted, name):
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {name}")


def test_from_signing_in_to_a_finished_jobs_log(page, user, sign_in):
    sign_in(user.name)
    page.get_by_role("link", name="Upload your code").click()
    with page.expect_file_chooser() as chooser:
        press(page, "Upload files")
    chooser.value.set_files({"name": "train.py", "mimeType": "text/x-python", "buffer": TRAIN.encode()})
    expect(page.get_by_role("link", name="train.py", exact=True)).to_be_visible()

    page.get_by_role("link", name="Submit").click()
    page.get_by_label("Name", exact=True).fill("first")
    page.get_by_label("Memory each").fill("1GB")
    press(page, "Submit")
    expect(page.get_by_label("Memory each")).to_have_accessible_description(re.compile("did you mean"))
    page.get_by_label("Memory each").fill("256Mi")
    press(page, "Submit")

    # From here on the page is never loaded again.
    log = page.get_by_role("log")
    expect(log).to_contain_text("100%")
    assert log.text_content() == "begun <img src=x onerror=alert(1)>\n100%\n"
    expect(page.locator("#life").get_by_role("row", name="trainer-0")).to_contain_text("Running")
    (storage.home(user) / "go").touch()
    expect(page.get_by_role("heading", level=1)).to_have_text("first Succeeded")
    expect(log).to_contain_text("trained on 3 shards")
    expect(page.get_by_text("all 3 done")).to_be_visible()
    expect(
        page.get_by_role("img", name=re.compile("Trainers over time: 1 after 0 s, 0 after"))
    ).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "trained on 3 shards" in download.value.path().read_text()
    assert page.evaluate("document.cookie") == ""


def test_the_list_updates_by_itself_and_a_job_is_steered_by_keyboard(page, user, sign_in):
    sign_in(user.name)
    run = cluster_jobs.submit(user, "steered", cluster_jobs.FOREVER, resizePolicy="Live")
    expect(page.get_by_role("link", name="steered")).to_be_visible()
    tab_to(page, "steered")
    expect(page.get_by_role("row", name="steered")).to_contain_text("Running")
    page.keyboard.press("Enter")
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("steered Running")

    for name in ("Scale", "At most"):
        tab_to(page, name)
        page.keyboard.press("Enter" if name == "Scale" else "2")
    page.keyboard.press("Enter")
    expect(page.locator("#life").get_by_role("row", name="trainer-1")).to_contain_text("Running")
    for steps, phase in (
        (["Suspend", "Suspend the job"], "Suspended"),
        (["Resume"], "Running"),
        (["Kill", "Kill the job"], "Killed"),
    ):
        for name in steps:
            tab_to(page, name)
            page.keyboard.press("Enter")
        expect(heading).to_have_text(f"steered {phase}")
    expect(page.get_by_role("log")).to_contain_text("begun")
    assert max(one["trainers"] for one in run.status["sizes"]) == 2


def test_an_open_page_and_its_log_end_with_the_sign_in(page, farm, user, sign_in):
    sign_in(user.name)
    cluster_jobs.submit(user, "watched", "while true; do echo begun; sleep 0.2; done").begins()
    page.goto(f"jobs/{user.name}/watched")
    expect(page.get_by_role("log")).to_contain_text("begun")
    # The page hangs up by itself. A reader that does not must be cut off.
    with closing(user.connect()) as reader:
        cookie = "; ".join(f"{one['name']}={one['value']}" for one in page.context.cookies())
        reader.request(
            "GET", page.locator("#log-choice").get_attribute("data-stream"), None, {"Cookie": cookie}
        )
        stream = reader.getresponse()
        assert stream.readline() == b"begun\n"
        farm.admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"state": "disabled"})
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stream.read()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_policy_edit_is_checked_questioned_saved_and_rolled_back(page, farm, user, sign_in):
    sign_in("admin")
    page.get_by_role("link", name="Policy").click()
    editor, before = page.get_by_label("policy.csv"), policies.live(farm.admin)
    editor.fill(f"{before['policy.csv']}g, {user.name}, viewer, alice\n")
    press(page, "Check and show the change")
    page.get_by_role("link", name=f"Line {before['policy.csv'].count(chr(10)) + 1}").click()
    page.keyboard.type("role:viewer, alice")
    page.get_by_label("User", exact=True).fill(user.name)
    page.get_by_label("Verb").select_option("list")
    page.get_by_label("Namespace").fill("alice")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text(
        re.compile(r"No with the policy.*Yes after your change", re.S)
    )
    expect(page.get_by_role("insertion")).to_contain_text([f"g, {user.name}, role:viewer, alice"])
    assert user.request("GET", jobs_path("alice")).status == 403

    page.get_by_label("Why, for the history").fill("a look at alice's jobs")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("is in force")
    assert user.request("GET", jobs_path("alice")).status == 200
    page.get_by_role("link", name="Revision").first.click()
    press(page, "Roll back to this")
    expect(page.get_by_role("status")).to_contain_text("Rolled back")
    assert policies.live(farm.admin) == before


def test_uploads_show_progress_survive_a_lost_piece_and_name_what_failed(page, farm, user, sign_in, tmp_path):
    files = {"data/large": os.urandom(20 * 2**20), "data/empty": b"", "data/in side/é #?.txt": b"#!/bin/sh"}
    storage.plant(tmp_path, files | {"data/.git/config": b"left out", "over": bytes(5 * 2**20)})
    offsets = []

    def drop_one(route):
        offsets.append(int(re.search(r"offset=(\d+)", route.request.url)[1]) // 2**20)
        if len(offsets) != 2:
            return route.continue_()
        assert 0.3 < page.evaluate("document.querySelector('progress').position") < 0.5
        return route.abort()

    sign_in(user.name)
    page.goto("files")
    page.route(re.compile("large.*offset="), drop_one)
    page.locator("#folders").set_input_files(tmp_path / "data")
    expect(page.get_by_role("status")).to_have_text(
        "Uploaded 3 of 3 files, and left out 1 of .git, .venv and caches"
    )
    assert storage.contents(storage.home(user)) == files and offsets == [0, 8, 8, 16]
    assert [os.access(storage.home(user) / name, os.X_OK) for name in files] == [False, False, True]
    expect(page.get_by_role("link", name="data", exact=True)).to_be_visible()
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.locator("#folders").set_input_files(tmp_path / "data")
    with cluster_jobs.limits(farm, user, quota={"storage": "22Mi"}):
        page.locator("#picked").set_input_files(tmp_path / "over")
        expect(page.get_by_role("alert")).to_contain_text("over: the storage quota")
        expect(page.locator("#storage")).to_contain_text("20.0 MiB of 22.0 MiB")
    assert (
        asked == ["data is here already. Replace the files that have the same names?"] and len(offsets) == 4
    )


def test_an_upload_asks_before_it_replaces_a_file_that_the_page_does_not_list(page, user, sign_in, tmp_path):
    sign_in(user.name)
    page.goto("files")
    storage.plant(tmp_path, {"model": b"mine"})
    storage.plant(storage.home(user), {"model": b"the job's"})
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.locator("#picked").set_input_files(tmp_path / "model")
    expect(page.get_by_role("alert")).to_contain_text("model: it is here already, and was kept")
    assert storage.contents(storage.home(user)) == {"model": b"the job's"}

    (storage.home(user) / "link").symlink_to("model")
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#picked").set_input_files(storage.plant(tmp_path, {"link": b"mine"}) / "link")
    expect(page.get_by_role("status")).to_have_text("Uploaded 1 of 1 file")
    assert storage.contents(storage.home(user)) == {"model": b"the job's", "link": b"mine"}


def test_pasted_yaml_outlasts_a_reload_back_and_the_end_of_a_sign_in(page, farm, user, sign_in):
    sign_in(user.name)
    page.goto("submit")
    press(page, "Edit as YAML")
    manifest = page.get_by_label("Manifest", exact=True)
    manifest.fill(text := json.dumps(job("pasted", suspend=True)))
    page.reload()
    expect(manifest).to_have_value(text)
    page.goto("quota")
    page.go_back()
    expect(manifest).to_have_value(text)

    console_clients.give_password(farm.admin, user.name)
    page.get_by_role("button", name="Submit").click()
    page.get_by_label("Name").fill(user.name)
    page.get_by_label("Password").fill(console_clients.PASSWORD)
    page.keyboard.press("Enter")
    expect(manifest).to_have_value(text)
    address = page.url
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("heading", name="pasted")).to_be_visible()
    page.goto(address)
    expect(manifest).not_to_have_value(text)


def test_reload_and_back_send_no_form_twice_and_a_refused_dialog_opens_again(page, farm, user, sign_in):
    sign_in(user.name)
    page.goto("files")
    press(page, "New folder")
    page.keyboard.type("../up\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("cannot hold")
    page.goto("account")
    press(page, "New token")
    page.keyboard.type("once\n")
    expect(page.get_by_role("heading", name="Your new token")).to_be_visible()
    page.reload()
    page.goto("quota")
    page.go_back()
    expect(page.get_by_role("cell", name="once")).to_have_count(1)
    expect(page.get_by_role("heading", name="Your new token")).to_have_count(0)


def test_a_users_page_is_saved_and_never_shown(page, user, sign_in):
    storage.plant(storage.home(user), {"trap.html": b"<title>shown</title>"})
    sign_in(user.name)
    for path in (f"api/namespaces/{user.name}/files/content", f"kept/{user.name}"):
        with page.expect_download():
            page.evaluate("address => location.assign(address)", f"/console/{path}?path=trap.html")
        expect(page).to_have_title("Jobs · PaddleCloud")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_opened_from_a_file_in_any_spelling(page, user, sign_in, encoding):
    text = json.dumps(
        job("opened", suspend=True, trainer={"entrypoint": "echo é"}), indent=1, ensure_ascii=False
    )
    sign_in(user.name)
    page.goto("submit?yaml")
    file = {
        "name": "job.json",
        "mimeType": "text/plain",
        "buffer": text.replace("\n", "\r\n").encode(encoding),
    }
    page.get_by_label("Or open a file").set_input_files(file)
    expect(page.get_by_label("Manifest")).to_have_value(text)
    press(page, "Submit")
    expect(page.get_by_role("definition").first).to_have_text("echo é")


def test_an_invitations_key_reaches_no_address_bar_history_or_log(page, farm):
    target = farm.admin.request("POST", "/paddle/v1/invitations", {"name": "browsed"}).json["target"]
    page.goto(target)
    expect(page.get_by_label("Name", exact=True)).to_have_value("browsed")
    assert "#" not in page.url
    page.reload()
    for key in ("Tab", "Enter"):
        page.keyboard.type(console_clients.PASSWORD)
        page.keyboard.press(key)
    expect(page.get_by_text("No jobs in browsed yet")).to_be_visible()
    assert target.rpartition(".")[2] not in farm.sandbox.folder.audit_log.read_text()


def test_signing_in_through_the_provider(page, farm, tmp_path):
    site = f"https://127.0.0.1:{(port := ports.choose(None, ()))}"
    with (
        issuers.running(tmp_path) as issuer,
        replicas.replica(
            farm.sandbox, tmp_path, f"--port={port}", f"--public-url={site}", *issuer.console_arguments
        ),
    ):
        page.goto(f"{site}/console/account")
        page.get_by_role("link", name="Sign in with your organisation").click()
        expect(page.get_by_role("definition").first).to_have_text("oidc:ada@example.com")
        press(page, "Sign out")
        expect(page.get_by_role("status")).to_have_text("You are signed out.")


# The controls that have no name, and the texts whose contrast is under WCAG's 4.5.
INSPECT = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = one => {
    const colour = getComputedStyle(one).backgroundColor;
    return colour.startsWith("rgba") ? behind(one.parentElement) : colour;
  };
  const contrast = (one, other) => Math.max(one / other, other / one);
  const shown = [...document.body.querySelectorAll("*")].filter(one => one.checkVisibility());
  const nameless = shown.filter(one => one.matches("input, select, textarea, button, a, meter, progress"))
    .filter(one => !(one.ariaLabel || one.ariaHidden || one.labels?.length))
    .filter(one => !(one.matches("a, button") && one.innerText));
  const faint = shown.filter(one => [...one.childNodes].some(node => node.nodeType === 3 && node.data.trim()))
    .filter(one => contrast(light(getComputedStyle(one).color), light(behind(one))) < 4.5);
  return [...nameless, ...faint].map(one => one.outerHTML.slice(0, 200));
}"""


def test_every_page_fits_a_phone_and_can_be_read_in_light_and_dark(page, farm, user, sign_in):
    name = "a" * 50
    cluster_jobs.submit(user, name, f"echo {'long' * 100}; exit 3").ends("Failed")
    cluster_jobs.submit(user, "waiting", "true", asks=cluster_jobs.gpus(3))
    storage.plant(storage.home(user), {"long" * 60: b"x"})
    farm.admin.request("POST", "/paddle/v1/teams", {"name": name})
    sign_in("admin")
    own = [f"{path}?namespace={user.name}" for path in ("", "submit", "files", "queue", "quota", "usage")]
    own += [f"jobs/{user.name}/{one}" for one in (name, "waiting", "missing")]
    admins = [
        f"admin/{path}"
        for path in ("users", f"users/{user.name}", "teams", f"teams/{name}", "usage", "policy", "policy/1")
    ]
    backgrounds = set()
    for path in (*own, *admins, "?namespace=*", "submit?yaml", "account", "sign-in", "password"):
        page.goto(f"/console/{path}")
        for width, scheme in ((360, "light"), (1280, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            assert page.evaluate(INSPECT) == [], path
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
