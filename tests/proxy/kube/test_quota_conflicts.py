"""Creates that race with deletions for the namespace's ResourceQuota."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_core import names
from tests.support.jobs import job


@pytest.mark.parametrize("route", ["kubernetes", "own"])
@pytest.mark.heavy
def test_jobs_are_created_while_others_are_deleted(new_user, route):
    user = new_user()
    path = names.jobs_path(user.name) if route == "kubernetes" else "/paddle/v1/jobs"

    def churn(number):
        created = user.request("POST", path, job(f"j{number}", suspend=True))
        user.request("DELETE", names.jobs_path(user.name, f"j{number}"))
        return created.status if created.status == 201 else created.body

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(churn, range(120))) == {201}
