"""The flags about the provider, and the settings that the docs give for each provider."""

import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from paddle_proxy.oidc import provider_options
from paddle_proxy.server import account_options

ISSUER = ["--oidc-issuer=https://id.example.com", "--oidc-audience=a"]
PAGE = Path(__file__).parents[3] / "docs" / "identity-providers.md"


def parse(flags=(), variables=None):
    found = []

    @click.command(context_settings={"auto_envvar_prefix": "PADDLE"})
    @provider_options.options
    @account_options.options
    def command(oidc, sso):
        found.append(oidc)

    result = CliRunner().invoke(command, flags, env=variables)
    known = {f"PADDLE_{parameter.name.upper()}" for parameter in command.params}
    assert set(variables or ()) <= known
    return found[0] if found else result.output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([*ISSUER, f"--oidc-cli-client-secret-file={__file__}"], "needs --oidc-cli-client-id"),
        ([*ISSUER, f"--oidc-device-client-secret-file={__file__}"], "needs --oidc-device-client-id"),
        (["--oidc-cli-client-id=a"], "--oidc-issuer must be"),
        ([*ISSUER, "--oidc-scope=openid,email"], "must hold openid"),
        ([*ISSUER, "--oidc-require-verified-email", "--oidc-username-claim=sub"], "to be email"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, words):
    assert words in parse(flags)


@pytest.mark.parametrize(
    ("heading", "client_id", "secret", "consent_prompt"),
    [
        ("Keycloak", "paddlecloud", "oidc-secret", True),
        ("Microsoft Entra ID", "APPLICATION_ID", None, False),
        ("Okta", "NATIVE_CLIENT_ID", None, True),
        ("Google", "DESKTOP_CLIENT_ID", "oidc-desktop-secret", True),
    ],
)
def test_the_documented_settings_give_the_command_line_its_client(
    tmp_path, heading, client_id, secret, consent_prompt
):
    block = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    for name in re.findall("/etc/paddle/console/(.+)", block):
        (tmp_path / name).touch()
    lines = block.replace("/etc/paddle/console", str(tmp_path)).splitlines()
    provider = parse(variables=dict(line.split("=", 1) for line in lines if not line.startswith("#")))
    assert provider.cli_registration == provider_options.Registration(client_id, secret and tmp_path / secret)
    assert provider.consent_prompt is consent_prompt
    assert provider.require_verified_email is (heading in ("Keycloak", "Google"))
