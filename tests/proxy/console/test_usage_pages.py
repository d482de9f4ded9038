"""Who sees which hours, on the two Usage pages and through the other front ends."""

import json
from dataclasses import replace
from datetime import date

import pytest

import paddlecloud
from paddle_core import accounts, usage_ledger
from paddle_core.usage_ledger import DayRecord, Usage
from tests.support.apis import MERGE
from tests.support.waiting import eventually

PERIOD = "from=2020-01-01&to=2020-01-31"


@pytest.fixture(scope="module", autouse=True)
def _ledger(sandbox, cluster, user):
    """Three days of 2020. The user's account dates from the second, so the first is an earlier account's."""
    midnight, path = 1_577_923_200, accounts.secret_path(user.name)
    account = replace(accounts.from_secret(cluster.request("GET", path).json), created=midnight)
    assert cluster.request("PATCH", path, {"data": accounts.to_secret(account)["data"]}, MERGE).status == 200
    files = []
    for offset, hours in enumerate((100, 2, 3)):
        totals = {user.name: Usage(0, hours * 3600), "rival": Usage(3600, 7 * 3600)}
        record = DayRecord(date(2020, 1, 1 + offset), midnight + offset * usage_ledger.DAY, totals)
        files.append(usage_ledger.file_of(sandbox.folder.storage, record.day))
        files[-1].parent.mkdir(exist_ok=True)
        files[-1].write_bytes(usage_ledger.encode(record))
    eventually(lambda: user.request("GET", f"/paddle/v1/namespaces/{user.name}/usage?{PERIOD}").json["items"])
    yield
    for file in files:
        file.unlink()


def test_a_user_sees_their_own_days_and_nothing_of_anybody_elses(user, surfer):
    page = surfer.get(f"usage?{PERIOD}")
    assert len(page.tags("rect")) == 2 and f"2020-01-03, {user.name}: 3.00 hours" in page.text
    assert f"{user.name} 5.00 hours" in page.text and "rival" not in page.source
    assert "/console/usage" in [link.get("href") for link in page.tags("a")]
    assert surfer.get("usage?namespace=alice").status == 403
    assert user.request("GET", "/paddle/v1/namespaces/alice/usage").status == 403


def test_an_admin_sees_every_namespace_and_a_table_that_sums_the_days(user, chief):
    text = chief.get(f"admin/usage?{PERIOD}").text
    assert f"{user.name} 105.00 hours rival 21.00 hours" in text and "CPU hours by day" in text
    assert "3.00 CPU hours, 21.00 GPU hours" in text


@pytest.mark.parametrize(
    ("period", "status", "words"),
    [
        ("from=2020-01-01&to=2020-12-31", 200, "GPU hours by month"),
        ("from=0001-01-01&to=9999-12-31", 200, "GPU hours by year"),
        ("from=2019-01-01&to=2019-01-31", 200, "Nothing ran"),
        ("from=yesterday", 400, "must be a date"),
    ],
)
def test_any_period_gets_a_plot_or_a_reason(surfer, period, status, words):
    page = surfer.get(f"usage?{period}")
    assert page.status == status and words in page.text


def test_the_sdk_and_paddlectl_give_the_same_hours(user):
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as client:
        days = client.usage(end=date(2020, 1, 31), by="day")
    assert [(day.period, day.gpu_hours) for day in days] == [("2020-01-02", 2), ("2020-01-03", 3)]
    (total,) = json.loads(user.paddlectl("get", "usage", "--to=2020-01-31", "-ojson").stdout)
    assert (total["namespace"], total["gpuHours"]) == (user.name, 5)
