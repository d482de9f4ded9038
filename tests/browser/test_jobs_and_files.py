"""Selecting jobs, editing a waiting one, and the Files page's previews, renames and archives."""

import re
import tarfile

import pytest
from playwright.sync_api import expect

from tests.browser.test_console import INSPECT, press
from tests.controller.jobs import cluster_jobs
from tests.support import storage
from tests.support.apis import create, stored

pytestmark = pytest.mark.heavy


def check_looks(page):
    """The page fits a phone, and its controls have names and enough contrast."""
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(INSPECT) == []


def test_a_selection_outlasts_refreshes_and_a_partial_failure_is_reported(page, user, sign_in):
    for name in ("first", "second", "third"):
        create(user, name, suspend=True)
    sign_in(user.name)
    page.get_by_label("Select every job on this page").check()
    page.get_by_label("Select third").uncheck()
    create(user, "late", suspend=True)
    expect(page.get_by_label("Select late")).not_to_be_checked()
    expect(page.get_by_label("Select first")).to_be_checked()
    expect(page.locator("#selected")).to_have_text("2 selected")
    check_looks(page)
    press(page, "Kill")
    expect(page.locator("#targets tbody tr")).to_have_text([re.compile("second"), re.compile("first")])
    check_looks(page)
    user.paddlectl("delete", "second")
    create(user, "second", suspend=True)
    press(page, "Kill 2 jobs")
    expect(page.locator("#failed")).to_contain_text("second This is a later job of the same name")
    check_looks(page)
    killed = [name for name in ("first", "second", "third", "late") if stored(user, name)["spec"].get("kill")]
    assert killed == ["first"]


def test_a_job_that_fits_nowhere_runs_once_it_asks_for_less(page, user, sign_in):
    cluster_jobs.submit(user, "greedy", cluster_jobs.FOREVER, asks=cluster_jobs.gpus(3))
    sign_in(user.name)
    page.goto(f"jobs/{user.name}/greedy")
    page.get_by_role("link", name="Edit resources").click()
    expect(page.get_by_label("GPUs each")).to_have_value("3")
    (other := page.context.new_page()).goto(page.url)
    check_looks(page)
    page.get_by_label("GPUs each").fill("1")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("greedy Running")
    expect(page.get_by_role("link", name="Edit resources")).to_have_count(0)
    other.get_by_label("GPUs each").fill("2")
    press(other, "Save")
    expect(other.get_by_role("alert")).to_contain_text("the job has started")
    assert stored(user, "greedy")["spec"]["trainer"]["resources"]["requests"]["nvidia.com/gpu"] == 1


def test_an_uploaded_folder_runs_from_its_snapshot(page, user, sign_in, tmp_path):
    storage.plant(tmp_path / "code", {".paddleignore": b"*.bin", "train.py": b"", "data.bin": b"x"})
    sign_in(user.name)
    page.goto("files")
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#folders").set_input_files(tmp_path / "code")
    page.get_by_role("link", name="code", exact=True).click()
    page.get_by_role("link", name="Run a job here").click()
    page.get_by_label("Command").fill("touch result; echo sees $(ls)")
    page.get_by_label("Memory each").fill("256Mi")
    check_looks(page)
    press(page, "Submit")
    expect(page.get_by_role("log")).to_have_text("sees result train.py")
    assert not (storage.home(user) / "code/result").exists()


def test_files_are_previewed_renamed_and_downloaded_as_a_folder(page, user, sign_in):
    sign_in(user.name)
    markup = '<svg xmlns="http://www.w3.org/2000/svg" onload="document.title = 1"/>'
    files = {"plot.png": page.screenshot(), "drawing.svg": markup.encode(), "logs/a.txt": b"a"}
    storage.plant(storage.home(user) / "run", files)
    page.goto("files?path=run")
    check_looks(page)
    page.get_by_role("link", name="plot.png", exact=True).click()
    expect(page.get_by_role("img", name="The image")).to_have_js_property("naturalWidth", 1280)
    check_looks(page)
    page.go_back()
    page.get_by_role("link", name="drawing.svg", exact=True).click()
    expect(page.locator("#preview")).to_have_text(markup)
    page.go_back()

    press(page, "Rename plot.png")
    page.get_by_role("textbox", name="New name").fill("loss.png")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="loss.png", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this folder").click()
    assert download.value.suggested_filename == "run.tar"
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile("run/loss.png").read() == files["plot.png"]
