"""A job's curves and a sweep's page in a browser."""

from playwright.sync_api import expect

from tests.controller.jobs.cluster_jobs import home, submit

TRAIN = """
import os, sys, time, paddle_job
paddle_job.log(step=0, loss=9)
while not os.path.exists(os.path.expanduser("~/go")):
    time.sleep(0.1)
paddle_job.log(step=1, loss=float(sys.argv[1]))
time.sleep(600)
"""


def test_curves_grow_live_and_the_sweeps_table_sorts(page, user, sign_in):
    env = [{"name": "TRAIN", "value": TRAIN}]
    for number, loss in enumerate(("nan", "2", "1"), 1):
        sweep = {"name": "lr", "parameters": {"loss": loss}}
        submit(user, f"lr-{number}", f'python -S -c "$TRAIN" {loss}', env=env, sweep=sweep)
    sign_in(user.name)
    page.get_by_role("link", name="lr-3").click()
    expect(page.get_by_role("img", name="loss up to step 0: lr-3 ends at 9")).to_be_visible()
    (home(user) / "go").touch()
    expect(page.get_by_role("img", name="loss up to step 1: lr-3 ends at 1")).to_be_visible()

    page.get_by_role("link", name="lr", exact=True).click()
    ends = "lr-1 ends at NaN, lr-2 ends at 2, lr-3 ends at 1"
    expect(page.get_by_role("img", name=ends)).to_be_visible()
    for order in (["lr-3", "lr-2", "lr-1"], ["lr-2", "lr-3", "lr-1"]):
        page.locator('[id="sort-metric.loss"]').click()
        expect(page.locator("tbody a")).to_have_text(order)


def test_a_wide_sweep_keeps_its_place_when_it_changes_and_fits_a_phone(page, user, sign_in):
    def add_trial(number):
        parameters = {f"parameter{n}": f"{number}" * 30 for n in range(8)}
        submit(user, f"wide-{number}", "true", suspend=True, sweep={"name": "wide", "parameters": parameters})

    add_trial(1)
    sign_in(user.name)
    page.goto(f"sweeps/{user.name}/wide")
    (table := page.get_by_role("group", name="Trials")).evaluate("table => table.scrollTo(300, 0)")
    add_trial(2)
    expect(page.get_by_role("link", name="wide-2")).to_be_visible()
    expect(table).to_have_js_property("scrollLeft", 300)

    page.set_viewport_size({"width": 390, "height": 844})
    assert table.evaluate("table => table.scrollWidth - table.clientWidth") == 0
    expect(page.get_by_text("2" * 30)).to_have_count(8)
