"""A job's page says how to get inside the job, and which policy lines that still takes."""

from tests.support import policies


def test_a_notebooks_page_gives_its_command_and_the_lines_that_are_missing(admin, user, surfer, job):
    trainer = {"entrypoint": "python3 -m paddle_servers notebook"}
    jobs = f"/apis/paddlepaddle.org/v1/namespaces/{user.namespace}/trainingjobs"
    assert user.request("POST", jobs, job("lab", trainer=trainer)).status == 201
    page = surfer.get(f"jobs/{user.namespace}/lab")
    assert f"paddlectl notebook --name lab --namespace {user.namespace}" in page.text
    lines = page.content("connect-lines").splitlines()
    assert lines == [
        f"p, {user.name}, {user.namespace}, pods/{kind}, create, allow" for kind in ("exec", "portforward")
    ]
    with policies.added(admin, *lines):
        assert "connect-lines" not in surfer.get(f"jobs/{user.namespace}/lab").source
