"""`paddlectl metrics` and `get sweep`, with the SDK and the pages, on files as paddle_job writes them."""

import csv
import json
import math
import os
from array import array

import pytest

import paddlecloud
from paddle_core import names
from paddle_core.metric_curves import Curve
from paddlectl.commands import metrics
from tests.support import console_clients, policies
from tests.support.jobs import job
from tests.support.metrics import metrics_folder, write_points
from tests.support.storage import home
from tests.support.waiting import eventually


def create(user, name, **spec):
    answer = user.request("POST", names.jobs_path(user.namespace), job(name, suspend=True, **spec))
    assert answer.status == 201, answer.body
    return metrics_folder(home(user), name, answer.json["metadata"]["uid"])


@pytest.fixture(scope="module")
def user(new_user):
    user = new_user()
    eventually(home(user).exists)
    losses = {"10": "NaN", "=1+1": None, "0.1": 0.25, "2": -0.5}
    for number, (rate, loss) in enumerate(losses.items(), 1):
        folder = create(user, f"lr-{number}", sweep={"name": "lr", "parameters": {"rate": rate}})
        if loss is not None:
            write_points(folder, [(0, {"loss": 9, "<b>x": 1}), (1, {"loss": loss})])
    write_points(folder, [(0, {"loss": 7})], process="trainer-1.0")
    eventually(lambda: "4 Suspended" in user.paddlectl("get", "sweeps").stdout)
    return user


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_jobs_metrics_are_summed_up_listed_and_plotted(user):
    summary = user.paddlectl("metrics", "lr-4", "loss")
    assert summary.stdout.splitlines()[1].split() == ["loss", "-0.5", "-0.5", "9", "1", "2"]
    assert "--worker trainer-1 shows another" in summary.stderr
    other = user.paddlectl("metrics", "lr-4", "-w", "trainer-1", "-o", "csv")
    assert other.stdout == "metric,step,value\nloss,0,7.0\n"
    points = strict_json(user.paddlectl("metrics", "lr-1", "-o", "json").stdout)
    assert points["loss"] == [{"step": 0, "value": 9}, {"step": 1, "value": "NaN"}]
    assert "!" in user.paddlectl("metrics", "lr-1", "loss", "--plot").stdout
    assert "has logged no metrics" in user.paddlectl("metrics", "lr-2").stderr


@pytest.mark.parametrize("count", [0, 1, 2500])
def test_points_that_are_printed_in_batches_come_out_whole(count):
    points = [(step / 2 if step % 2 else step // 2, 1e-7 * step or "NaN") for step in range(count)]
    curve = Curve(*(array("d", (float(point[column]) for point in points)) for column in (0, 1)))
    curves = dict.fromkeys(("loss", 'a "b", é'), curve) if count else {}
    whole = {name: [{"step": step, "value": value} for step, value in points] for name in curves}
    assert "".join(metrics._as_json(curves)) == json.dumps(whole, indent=2) + "\n"
    rows = [[name, str(step), str(value)] for name in curves for step, value in points]
    assert list(csv.reader("".join(metrics._as_csv(curves)).splitlines()))[1:] == rows


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("metrics lr", "lr is a sweep"),
        ("metrics lr-1 los", 'did you mean "loss"'),
        ("metrics lr-1 -w trainer-5", "these have: trainer-0"),
        ("get sweep lr --sort-by loss", 'did you mean "metric.loss"'),
        ("get sweep lr-1", "that is the name of a job"),
        ("get sweep ../x", "there is no sweep"),
    ],
)
def test_a_wrong_name_is_explained(user, words, error):
    result = user.paddlectl(*words.split(), check=False)
    assert result.returncode == 1 and error in result.stderr


def test_a_sweeps_table_sorts_with_nan_and_missing_last(user):
    assert user.paddlectl("get", "sweeps").stdout.splitlines()[1].split()[:2] == ["lr", "4"]
    command = ("get", "sweep", "lr", "--sort-by", "metric.loss")
    assert list(csv.reader(user.paddlectl(*command, "-o", "csv").stdout.splitlines()))[0::4] == [
        ["name", "phase", "param.rate", "metric.<b>x", "metric.loss"],
        ["lr-2", "Suspended", "'=1+1", "", ""],
    ]
    assert user.paddlectl(*command, "-o", "csv").stdout.splitlines()[1].endswith(",2,1.0,-0.5")
    trials = strict_json(user.paddlectl(*command, "--descending", "-o", "json").stdout)
    assert [trial["metrics"].get("loss") for trial in trials] == [0.25, -0.5, "NaN", None]
    lines = user.paddlectl(*command).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["NAME", "lr-4", "lr-3", "lr-1", "lr-2"]


def test_the_sdk_gives_the_same(user, client_of):
    client = client_of(user)
    best, _, diverged, _ = client.sweep("lr").results(sort_by="metric.loss")
    assert (best.name, best.parameters, best.metrics["loss"]) == ("lr-4", {"rate": "2"}, -0.5)
    assert math.isnan(diverged.metrics["loss"])
    assert client.job(best.name).metrics() == {"<b>x": [(0, 1)], "loss": [(0, 9), (1, -0.5)]}


def test_metrics_outlast_a_job_and_do_not_pass_to_its_successor(user, client_of):
    write_points(create(user, "again"), [(0, {"loss": 1})])
    client_of(user).job("again").delete()
    assert "loss,0,1.0" in user.paddlectl("metrics", "again", "-o", "csv").stdout
    create(user, "again")
    assert user.paddlectl("metrics", "again", "-o", "json").stdout == "{}\n"


def test_another_user_reads_none_of_them(user, bob, client_of):
    assert bob.request("GET", f"/paddle/v1/namespaces/{user.namespace}/sweeps/lr").status == 403
    with pytest.raises(paddlecloud.Refused):
        client_of(bob, namespace=user.namespace).job("lr-1").metrics()


def test_someone_who_may_not_read_files_gets_the_table_without_metrics(user, admin):
    with policies.added(admin, f"p, {user.name}, {user.namespace}, files, get, deny"):
        result = user.paddlectl("get", "sweep", "lr", "-o", "json")
    assert [trial["metrics"] for trial in strict_json(result.stdout)] == [{}] * 4
    assert "may not get files" in result.stderr


@pytest.mark.heavy
def test_the_sweeps_page_sorts_and_survives_a_trial_with_a_fifo(user, admin):
    folder = create(user, "odd-1", sweep={"name": "odd", "parameters": {"a": "<i>"}})
    folder.mkdir(parents=True)
    os.mkfifo(folder / "attempt-1.trainer-0.0.v1.jsonl")
    surfer = console_clients.signed_in(admin, user.name)
    odd = surfer.get(f"sweeps/{user.namespace}/odd")
    assert odd.status == 200 and "it is not a plain file" in odd.text and not odd.tags("i")
    page = surfer.get(f"sweeps/{user.namespace}/lr?sort=metric.loss&order=descending")
    rows = [tag["id"] for tag in page.tags("a") if tag.get("id", "").startswith("trial-")]
    assert rows == ["trial-lr-3", "trial-lr-4", "trial-lr-1", "trial-lr-2"]
    assert len(page.tags("path")) == 6 and "<b>x" not in page.source
