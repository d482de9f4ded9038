"""Registry credentials and job secrets, from the client to the Secret and into a job."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddlecloud.errors import Error
from paddlecloud.text_files import TextFile, parse_env_file
from tests.support.jobs import job
from tests.support.laptops import Laptop
from tests.support.waiting import eventually

LOGIN = {"server": "registry.example.com", "username": "robot", "password": "hunter2"}


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("keeper")


def route(user, rest):
    return f"/paddle/v1/namespaces/{user.name}/{rest}"


def secrets(user, name=""):
    return f"/api/v1/namespaces/{user.name}/secrets/{name}"


def stored(cluster, user, name):
    secret = cluster.request("GET", secrets(user, name)).json
    return secret["type"], {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def test_the_2017_flags_store_a_pull_secret_and_stdin_replaces_it(user, cluster):
    old = user.paddlectl(
        *["registry", "-name", "hub", "-username", "a", "-password", "b", "-server", "r.test"]
    )
    assert (old.stdout, "--password-stdin" in old.stderr) == ("registry hub stored\n", True)
    new = user.paddlectl(
        "registry", "hub", "--server=r.test:5000", "--username=me", "--password-stdin", input="p w\r\n"
    )
    assert new.stdout == "registry hub replaced\n"
    kind, data = stored(cluster, user, "hub")
    assert kind == "kubernetes.io/dockerconfigjson"
    assert json.loads(data[".dockerconfigjson"]) == {
        "auths": {"r.test:5000": {"username": "me", "password": "p w", "auth": "bWU6cCB3"}}
    }
    assert user.paddlectl("get", "registry").stdout.splitlines()[1].split()[:2] == ["hub", "r.test:5000"]
    user.paddlectl("delete", "registry", "hub")
    assert cluster.request("GET", secrets(user, "hub")).status == 404
    assert user.request("DELETE", route(user, "registries/hub")).status == 404


def test_a_secret_takes_stdin_files_and_env_files_and_is_replaced_whole(user, cluster, tmp_path):
    (tmp_path / "id.pem").write_text("one\ntwo\n")
    (tmp_path / "env").write_bytes("A=é\r\n\r\nB=2\r\n".encode("utf-16"))
    sources = ("--from-file", tmp_path / "id.pem", "--from-env-file", tmp_path / "env")
    user.paddlectl("secret", "mixed", "C", *sources, input="3\n")
    assert stored(cluster, user, "job-secret-mixed") == (
        "Opaque",
        {"A": "é", "B": "2", "C": "3", "id.pem": "one\ntwo\n"},
    )
    assert "no longer holds B, C, id.pem" in user.paddlectl("secret", "mixed", "A", input="4").stderr
    assert stored(cluster, user, "job-secret-mixed")[1] == {"A": "4"}
    assert user.paddlectl("get", "secrets").stdout.splitlines()[1].split()[:2] == ["mixed", "A"]
    user.paddlectl("delete", "secret", "mixed")
    assert cluster.request("GET", secrets(user, "job-secret-mixed")).status == 404


def test_keys_are_added_beside_the_others_and_a_terminal_is_asked_before_any_is_dropped(
    new_user, cluster, tmp_path
):
    user = new_user()

    def keys():
        return {
            item["name"]: item["keys"]
            for item in user.request("GET", route(user, "job-secrets")).json["items"]
        }

    def type_key(key, keep):
        answers = {f"Value of {key}": "x", "Keep those? [Y/n]": keep}
        Laptop(tmp_path).type("--kubeconfig", user.kubeconfig, "secret", "s", key, answers=answers)

    for key in "AB":
        user.paddlectl("secret", "s", key, "--add", input=key.lower())
    type_key("C", "")
    assert keys() == {"s": ["A", "B", "C"]}
    assert stored(cluster, user, "job-secret-s")[1] == {"A": "a"}
    type_key("D", "n")
    assert keys() == {"s": ["D"]}
    user.paddlectl("secret", "s", "E", "--add", input="e")
    user.paddlectl("delete", "secret", "s")
    assert cluster.request("GET", secrets(user)).json["items"] == []


def test_a_value_on_the_command_line_is_refused_and_not_repeated(user):
    result = user.paddlectl("secret", "x", "KEY=hunter2", check=False)
    assert (result.returncode, "hunter2" in result.stderr) == (2, False)


def test_no_route_or_log_gives_a_value_back(new_user, sandbox, admin):
    user = new_user()
    answers = [
        user.request("PUT", route(user, "registries/same"), LOGIN),
        user.request("PUT", route(user, "job-secrets/same"), {"values": {"KEY": "hunter2"}}),
        user.request("GET", route(user, "registries")),
        user.request("GET", route(user, "job-secrets")),
        admin.request("GET", route(user, "job-secrets/same")),
        admin.request("GET", secrets(user, "same")),
    ]
    assert [item.status for item in answers] == [201, 201, 200, 200, 405, 403]
    assert [(item["name"], item["server"]) for item in answers[2].json["items"]] == [
        ("same", LOGIN["server"])
    ]
    assert [(item["name"], item["keys"]) for item in answers[3].json["items"]] == [("same", ["KEY"])]
    output = b"".join(item.body for item in answers) + sandbox.folder.audit_log.read_bytes()
    assert b"hunter2" not in output
    assert base64.b64encode(b"hunter2") not in output


@pytest.mark.parametrize(
    ("verb", "resource", "own", "allowed"),
    [
        ("create", "secrets", True, True),
        ("create", "secrets", False, False),
        *((verb, "secrets", True, False) for verb in ("get", "list", "watch", "patch", "deletecollection")),
        ("create", "configmaps", True, False),
    ],
)
def test_the_writing_identity_has_no_right_to_read(user, cluster, verb, resource, own, allowed):
    attributes = {"namespace": user.name if own else "bob", "verb": verb, "resource": resource}
    spec = {
        "user": f"system:serviceaccount:{user.name}:paddle-secret-writer",
        "resourceAttributes": attributes,
    }
    review = cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    assert review.json["status"]["allowed"] is allowed


@pytest.mark.parametrize("name", ["never-ours", "once-ours"])
def test_a_secret_that_someone_else_made_is_neither_replaced_nor_deleted(user, cluster, name):
    target, real = route(user, f"job-secrets/{name}"), f"job-secret-{name}"
    if name == "once-ours":
        assert user.request("PUT", target, {"values": {"A": "ours"}}).status == 201
        cluster.request("DELETE", secrets(user, real))
    cluster.request("POST", secrets(user), {"metadata": {"name": real}, "stringData": {"A": "theirs"}})
    assert user.request("PUT", target, {"values": {"A": "new"}}).status == 409
    user.request("DELETE", target)
    assert stored(cluster, user, real)[1] == {"A": "theirs"}


def test_one_that_an_admin_deleted_can_be_stored_again(user, cluster):
    for _ in range(2):
        assert user.request("PUT", route(user, "registries/again"), LOGIN).status == 201
        assert cluster.request("DELETE", secrets(user, "again")).status == 200


def test_first_writes_in_parallel_are_all_listed(new_user):
    user, wanted = new_user(), ["a", "b", "c", "a", "b", "c"]
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda name: user.request("PUT", route(user, f"registries/{name}"), LOGIN), wanted)
        assert sorted(item.status for item in answers) == [200] * 3 + [201] * 3
    assert [item["name"] for item in user.request("GET", route(user, "registries")).json["items"]] == wanted[
        :3
    ]


@pytest.mark.parametrize(
    ("rest", "body", "code"),
    [
        ("job-secrets/x", {"values": {"A": "1"}, "type": "kubernetes.io/service-account-token"}, 400),
        ("job-secrets/x", {"values": {"A": "1"}, "metadata": {"annotations": {}}}, 400),
        ("job-secrets/x", {"values": {}}, 422),
        ("job-secrets/x", {"values": {"..a": "1"}}, 422),
        ("job-secrets/x", {"values": {"A": 1}}, 422),
        ("job-secrets/x", {"values": {"A": "a\0b"}}, 422),
        ("job-secrets/x", {"values": {"A": "a" * 2**17}}, 422),
        ("job-secrets/X", {"values": {"A": "1"}}, 422),
        ("registries/job-secret-x", LOGIN, 422),
        ("registries/x", LOGIN | {"server": "https://me:pw@r.test"}, 422),
        ("registries/x", LOGIN | {"password": ""}, 422),
    ],
)
def test_a_bad_request_is_refused(user, rest, body, code):
    assert user.request("PUT", route(user, rest), body).status == code


@pytest.mark.parametrize(("method", "rest"), [("GET", ""), ("PUT", "/x"), ("DELETE", "/x")])
@pytest.mark.parametrize("kind", ["registries", "job-secrets"])
def test_another_user_is_kept_out(user, bob, method, kind, rest):
    assert bob.request(method, route(user, kind + rest)).status == 403


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("# note\n\nexport A = b=c#d \nE=\n", {"A": "b=c#d", "E": ""}),
        ('A=\'x\\n #y\' # note\rB="x\\n\\"y"', {"A": "x\\n #y", "B": 'x\n"y'}),
        ('A="two\nlines"\nB=$A', {"A": "two\nlines", "B": "$A"}),
    ],
)
def test_an_env_file_is_read(text, values):
    assert parse_env_file(TextFile("env", text)) == values


@pytest.mark.parametrize("line", ["hunter2", "A=hunter2", "B='hunter2", "B=hunter2 # note", "B C=hunter2"])
def test_a_doubtful_line_of_an_env_file_is_placed_and_not_quoted(line):
    with pytest.raises(Error, match=r"^env:2: (?!.*hunter2)"):
        parse_env_file(TextFile("env", f"A=1\n{line}\n"))


@pytest.mark.heavy
def test_a_job_reads_a_stored_secret(farm):
    user = farm.new_user()
    user.paddlectl("secret", "hub", "TOKEN", input="s3cret $(HOME)\n")
    assert user.request("PUT", route(user, "registries/private"), LOGIN).status == 201
    manifest = job(
        "reader",
        imagePullSecrets=[{"name": "private"}],
        env=[{"name": "GOT", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "TOKEN"}}}],
        trainer={"entrypoint": 'test "$GOT" = \'s3cret $\'"(HOME)"'},
    )
    jobs = f"/apis/paddlepaddle.org/v1/namespaces/{user.name}/trainingjobs"
    assert user.request("POST", jobs, manifest).status == 201

    def phase():
        return user.request("GET", f"{jobs}/reader").json.get("status", {}).get("phase")

    eventually(lambda: phase() in ("Succeeded", "Failed"), timeout=90)
    assert phase() == "Succeeded"
