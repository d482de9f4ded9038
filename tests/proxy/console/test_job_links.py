"""The links on a waiting job's page lead somewhere."""

from tests.support.apis import create
from tests.support.storage import home, plant


def links(page):
    return [tag["href"] for tag in page.tags() if "href" in tag]


def test_what_a_job_waits_for_is_linked_whether_a_job_or_a_sweep(user, surfer):
    create(user, "prepare", suspend=True)
    create(user, "lr-1", suspend=True, sweep={"name": "lr", "parameters": {"lr": "1"}})
    create(user, "report", after=["prepare", "lr"])
    page = surfer.get(f"jobs/{user.name}/report")
    for name, kind in (("prepare", "jobs"), ("lr", "sweeps")):
        link = f"/console/jobs/{user.name}/{name}"
        assert link in links(page)
        reached = surfer.get(link)
        assert (reached.status, reached.path) == (200, f"/console/{kind}/{user.name}/{name}")
    assert surfer.get(f"jobs/{user.name}/neither").status == 404


def test_folders_that_are_made_at_the_start_are_named_but_not_linked_before_it(user, surfer):
    trainer = {"workspace": f"/pfs/main/home/{user.name}/jobs/seed-1"}
    create(user, "seed-1", suspend=True, trainer=trainer, sweep={"name": "seed", "parameters": {"n": "1"}})
    page = surfer.get(f"jobs/{user.name}/seed-1")
    assert "jobs/seed-1" in page.text and "checkpoints/seed-1-" in page.text
    assert not [link for link in links(page) if "seed-1" in link and "/files" in link]


def test_a_waiting_jobs_folder_is_linked_once_it_exists(user, surfer):
    create(user, "again", suspend=True, trainer={"workspace": f"/pfs/main/home/{user.name}/jobs/again"})
    link = f"/console/files?namespace={user.name}&path=jobs/again"
    assert link not in links(surfer.get(f"jobs/{user.name}/again"))
    plant(home(user), {"jobs/again": None})
    assert link in links(surfer.get(f"jobs/{user.name}/again"))
