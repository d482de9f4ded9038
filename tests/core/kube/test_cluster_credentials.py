"""Cluster credentials: where they come from, how they rotate, and what an error may say."""

import pytest
import yaml
from kubernetes.aio.config import incluster_config

from paddle_core import kubeconfigs
from paddle_core.kube.api import Api, UnreachableError
from paddle_core.kube.cluster_credentials import Credentials, CredentialsError
from paddle_sandbox import pki

# Only read back, never connected to.
SERVER = "https://127.0.0.1:6443"
CA = pki.new_authority("first").certificate
WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def text(token="SECRET-1", ca=CA, **sections):
    return yaml.safe_dump(kubeconfigs.build(SERVER, ca, "proxy", token) | sections, sort_keys=False)


def with_user(**entry):
    return text(users=[{"name": "proxy@paddle-127.0.0.1-6443", **entry}])


@pytest.fixture
def kubeconfig(tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text(text())
    return path


async def test_a_kubeconfig_is_read_again_only_once_it_is_old_enough(kubeconfig):
    credentials = Credentials(kubeconfig)
    first = await credentials.get()
    kubeconfig.write_text(text("SECRET-2"))
    assert (await credentials.get()).authorization == "Bearer SECRET-1"
    second = await credentials.get(0)
    assert (second.server, second.authorization) == (SERVER, "Bearer SECRET-2")
    assert second.tls is first.tls
    assert "SECRET" not in repr(second)


async def test_a_new_certificate_authority_is_taken_up(kubeconfig):
    credentials = Credentials(kubeconfig)
    await credentials.get()
    kubeconfig.write_text(text(ca=pki.new_authority("second").certificate))
    (trusted,) = (await credentials.get(0)).tls.get_ca_certs()
    assert trusted["subject"] == ((("commonName", "second"),),)


@pytest.fixture(params=["token file of a kubeconfig", "pod"])
def from_token_file(request, kubeconfig, tmp_path, monkeypatch):
    """Credentials whose token is in `tmp_path / "token"`."""
    if request.param != "pod":
        kubeconfig.write_text(with_user(user={"tokenFile": "token"}))
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return Credentials(None)
    (tmp_path / "ca.crt").write_text(CA)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    return Credentials(None)


async def test_a_token_file_is_followed_as_it_rotates_but_not_while_it_is_empty(from_token_file, tmp_path):
    for written, used in [("one\n", "one"), ("", "one"), ("\n", "one"), ("two", "two")]:
        (tmp_path / "token").write_text(written)
        access = await from_token_file.get(0)
        assert (access.server, access.authorization.lower()) == (SERVER, f"bearer {used}")


async def test_a_kubeconfig_cut_short_at_any_line_leaves_the_old_credentials_in_use(kubeconfig, caplog):
    credentials = Credentials(kubeconfig)
    first = await credentials.get()
    # Sorted as kubectl writes it, with the users last, so that much of the file parses without them.
    lines = yaml.safe_dump(yaml.safe_load(text("SECRET-2"))).splitlines(keepends=True)
    for count in range(len(lines)):
        kubeconfig.write_text("".join(lines[:count]))
        assert await credentials.get(0) == first, lines[count]
    kubeconfig.unlink()
    assert await credentials.get(0) == first
    assert "keeping the credentials in use" in caplog.text
    assert "SECRET" not in caplog.text


BROKEN = {
    "missing": (None, "there is no such file"),
    "empty": ("", "not a valid kubeconfig"),
    "not YAML": (text().replace("SECRET-1", "SECRET-1: ["), "not a valid kubeconfig"),
    "token indented too little": (with_user(token="SECRET-1"), "Expected key user"),
    "token of two lines": (text("SECRET-1\nSECRET-2"), "not one word"),
    "no such context": (text(**{"current-context": "other"}), "name other"),
    "no server": (text().replace("server:", "sever:"), "names no server"),
    "no certificate in the CA": (text(ca="words"), "cannot read cluster credentials"),
    "missing token file": (with_user(user={"tokenFile": "gone"}), "gone"),
}


@pytest.mark.parametrize(("content", "words"), BROKEN.values(), ids=BROKEN)
async def test_an_unusable_kubeconfig_is_explained_without_the_token(tmp_path, caplog, content, words):
    path = tmp_path / "kubeconfig"
    if content is not None:
        path.write_text(content)
    with pytest.raises(CredentialsError, match=words) as caught:
        await Credentials(path).get()
    assert str(path) in str(caught.value)
    assert "SECRET" not in str(caught.value) + caplog.text


async def test_after_a_401_the_kubeconfig_is_read_again_and_the_call_succeeds(cluster, tmp_path):
    good = yaml.safe_load(cluster.kubeconfig.read_text())
    path = tmp_path / "kubeconfig"
    path.write_text(yaml.safe_dump(good | {"users": [good["users"][0] | {"user": {"token": "SECRET-old"}}]}))
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    async with Api(Credentials(path), "test") as client:
        with pytest.raises(UnreachableError, match="does not accept") as caught:
            await client.call("POST", WHOAMI, review)
        assert "SECRET" not in str(caught.value)
        path.write_text(yaml.safe_dump(good))
        reply = await client.call("POST", WHOAMI, review)
    assert "system:authenticated" in reply["status"]["userInfo"]["groups"]
