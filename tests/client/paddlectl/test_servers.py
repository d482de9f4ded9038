"""What `notebook`, `tensorboard` and `exec` do before any pod runs. tests/kubelet has the rest."""

import socket

import pytest

import paddlecloud
from tests.support import policies

LINES = [f"p, role:member, *, pods/{kind}, create, allow" for kind in ("exec", "portforward")]


@pytest.fixture(scope="module")
def user(new_user):
    return new_user()


@pytest.fixture
def allowed(admin):
    with policies.added(admin, *LINES):
        yield


def start(open_server, *arguments, **options):
    """This cluster has no nodes, so the job stays in the queue."""
    with pytest.raises(paddlecloud.TimedOut, match="it was not stopped") as caught:
        open_server(*arguments, timeout=0, local_port=0, **options)
    return caught.value.message.split()[5]


def test_a_refusal_gives_the_admins_lines_and_starts_no_job(user, client_of):
    lines = [f"`p, {user.name}, {user.name}, pods/{kind}, create, allow`" for kind in ("exec", "portforward")]
    for arguments, expected in ((["notebook"], [True, True]), (["tensorboard", "."], [False, True])):
        result = user.paddlectl(*arguments, "--port", "0", check=False)
        assert (result.returncode, [line in result.stderr for line in lines]) == (1, expected)
    assert client_of(user).jobs() == []


def test_bad_input_is_named_and_starts_no_job(user, client_of, allowed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in (
            (["notebook", "--port", taken.getsockname()[1]], "Address already in use"),
            (["notebook", "--port", "0", "--idle", "0s"], "at least a second"),
            (["notebook", "--port", "0", "--memory", "lots"], "--memory"),
            (["notebook", "--port", "0", "--requirements", "missing.txt"], "missing.txt"),
            (["tensorboard", "nowhere"], "there is no folder pfs:nowhere"),
            (["tensorboard"], "give PATH"),
            (["port-forward", "any", "70000"], "from 1 to 65535"),
            (["port-forward", "any", "0.0.0.0:80:80"], "16006:6006"),
            (["exec", "any", "--", "true"], 'there is no job "any"'),
        ):
            result = user.paddlectl(*arguments, check=False)
            assert result.returncode and words in result.stderr, result.stderr
    for options, words in (({"trainers": 2}, "no argument trainers"), ({"gpus": "1"}, "gpus must be int")):
        with pytest.raises(paddlecloud.Error, match=words):
            client_of(user).notebook(**options)
    assert client_of(user).jobs() == []


def test_each_member_reconnects_to_their_own_notebook(admin, new_user, client_of, allowed, tmp_path):
    owner, guest = new_user(), new_user()
    (file := tmp_path / "requirements.txt").write_text("jupyterlab\n")
    client = client_of(owner)
    first = start(client.notebook, memory="2Gi", requirements=str(file))
    assert client.files.read(client.job(first).manifest["spec"]["requirements"]) == b"jupyterlab\n"
    assert start(client.notebook) == start(client.notebook, memory="2Gi", requirements=str(file)) == first
    file.write_text("jupyterlab\nnumpy\n")
    for options in ({"requirements": str(file)}, {"idle": 60}, {"cpu": 2}):
        with pytest.raises(paddlecloud.Error, match="started with other settings"):
            client.notebook(local_port=0, **options)
    with (
        policies.added(admin, f"g, {guest.name}, role:member, {owner.namespace}"),
        paddlecloud.Client(kubeconfig=guest.kubeconfig, namespace=owner.namespace) as visitor,
    ):
        assert start(visitor.notebook) != first
    assert "has no running worker (Pending)" in owner.paddlectl("shell", first, check=False).stderr


def test_tensorboard_takes_a_jobs_name_for_its_folder_and_never_takes_over_that_job(
    new_user, client_of, allowed, tmp_path
):
    (tmp_path / "train.py").write_text("")
    client = client_of(new_user())
    job = client.submit(tmp_path, name="mnist", entry="python train.py")
    server = client.job(start(client.tensorboard, "mnist"))
    assert server.manifest["spec"]["trainer"]["entrypoint"].endswith(f"tensorboard {job.workspace}")
    with pytest.raises(paddlecloud.Error, match="mnist is no tensorboard"):
        client.tensorboard("mnist", name="mnist", local_port=0)


def test_a_sandbox_with_nodes_says_that_it_opens_no_tunnels_and_starts_no_job(farm, client_of):
    user = farm.new_user()
    for arguments in (["notebook"], ["tensorboard", "."]):
        result = user.paddlectl(*arguments, "--port", "0", check=False)
        assert result.returncode == 1 and "this is a sandbox, whose nodes open no tunnels" in result.stderr
    assert client_of(user).jobs() == []


def test_a_failed_connection_names_the_job_that_it_leaves(new_user, client_of, allowed, monkeypatch):
    def refuse(*_):
        raise paddlecloud.Unreachable("no WebSocket")

    monkeypatch.setattr("paddlecloud.jobs.servers.connect", refuse)
    client = client_of(new_user())
    with pytest.raises(paddlecloud.Unreachable, match=r"The job left in \S+ was not stopped"):
        client.notebook(name="left", local_port=0)
