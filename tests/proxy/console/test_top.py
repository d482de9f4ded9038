"""What workers use, and the stall limit, on a job's page."""

import os

import pytest

from paddle_core import pod_samples
from tests.support.apis import stored
from tests.support.storage import home, plant

pytestmark = pytest.mark.heavy


def test_the_page_shows_the_stall_limit_and_the_peaks_and_follows_no_link(surfer, user, tmp_path):
    page = surfer.post("submit", do="submit", name="sized", command="true", fewest=1, stall="10m")
    assert "10 min of silence" in page.text
    folder = home(user) / pod_samples.folder("sized", stored(user, "sized")["metadata"]["uid"])
    plant(folder, {"trainer-0": b"format 1\npeak_cpu 250\npeak_memory 3145728\n", "trainer-1": b"<script>"})
    (tmp_path / "other").write_text("format 1\npeak_cpu 777\n")
    (folder / "trainer-2").symlink_to(tmp_path / "other")
    os.mkfifo(folder / "trainer-3")
    shown = surfer.get(f"jobs/{user.name}/sized").text.partition("Resource use")[2].partition("Workers")[0]
    assert "0.25 of 1" in shown and "3Mi of 1Gi" in shown
    assert shown.count("trainer-") == 1
