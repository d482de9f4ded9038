"""The queue from end to end: the controller, the proxy, paddlectl, the SDK and the console."""

import json
import time
from dataclasses import replace

import paddlecloud
from paddle_controller.usage import use_tracker
from paddle_core import queue_summary
from tests.controller.jobs.cluster_jobs import FOREVER, PATIENCE, gpus, limits, submit, visitor
from tests.support import console_clients
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


def test_a_user_sees_their_jobs_and_share_and_only_an_admin_sees_the_others(farm):
    with (
        visitor(farm) as user,
        visitor(farm) as other,
        limits(farm, user, share={"weight": 3}),
        paddlecloud.Client(kubeconfig=user.kubeconfig) as client,
    ):
        submit(other, "secret-run", FOREVER, 4, asks=gpus(1)).shows(phase="Running")
        submit(other, "secret-plan", FOREVER, asks=gpus(1))
        submit(user, "a-huge", "true", asks=gpus(3))
        submit(user, "b-later", "true", asks=gpus(1), priority="low")
        submit(user, "c-sooner", "true", asks=gpus(1))

        def settled():
            found = client.queue()
            assert [job.name for job in found.jobs] == ["c-sooner", "b-later", "a-huge"]
            assert [job.reason for job in found.jobs[1:]] == ["WaitingForNodes", "NeverFits"]
            assert (found.others.waiting, found.others.held.get(GPU)) == (1, 4)
            assert (found.jobs[0].ahead, found.jobs[2].ahead, found.shares[0].share) == (0, None, 0.75)
            return found

        eventually(settled, PATIENCE)
        table, data = (user.paddlectl("queue", *more).stdout for more in ((), ("-A", "-o", "json")))
        assert table.splitlines()[1].split()[:3] == ["c-sooner", "0", "normal"]
        assert f"{user.name} 3 3 75% 0% 0% - -" in " ".join(table.split())
        assert json.loads(data)["jobs"][1]["needs"][GPU] == 1
        page = console_clients.signed_in(farm.admin, user.name).get("queue")
        for text in (table, page.text):
            assert "needs 1 GPU; the nodes have 0 free" in text
            assert "Other namespaces have 1 waiting job, and hold 4 GPUs" in text
        assert [word for word in (other.name, "secret-") if word in table + data + page.source] == []
        assert "may not list" in user.paddlectl("queue", "-n", other.name, check=False).stderr
        whole = " ".join(farm.admin.paddlectl("queue", "-A").stdout.split())
        assert "idle namespace" in whole
        assert f"{other.name} secret-plan" in whole and f"{other.name} 1 1 25% 100%" in whole


def test_a_stopped_controller_s_figures_are_called_stale_and_the_next_remembers_recent_use(farm):
    user, folder = farm.new_user(), farm.sandbox.folder.storage / queue_summary.FOLDER
    file = folder / queue_summary.FILE
    eventually(lambda: user.request("GET", "/paddle/v1/queue").json.get("shares"))
    farm.sandbox.stop("controller")
    try:
        summary = queue_summary.decode(file.read_bytes())
        file.write_bytes(queue_summary.encode(replace(summary, time=time.time() - 3600)))
        assert "these figures are stale" in user.paddlectl("queue").stderr
        accounts = {summary.tenants[user.name].account: 0.8}
        yesterday = {"format": 1, "time": time.time() - 24 * 3600, "accounts": accounts}
        (folder / use_tracker.FILE).write_text(json.dumps(yesterday))
    finally:
        farm.sandbox.start("controller")
    eventually(lambda: " 0% 40% " in " ".join(user.paddlectl("queue").stdout.split()), PATIENCE)
