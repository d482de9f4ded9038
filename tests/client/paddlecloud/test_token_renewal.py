"""Renewing a single sign-on's token, with the real token file and a stand-in for the proxy's answer."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddlecloud.config import token_file, token_renewal
from paddlecloud.config.token_file import SsoGrant, StoredToken
from paddlecloud.errors import Error, NotSignedIn, Refused, Throttled, Unreachable

SERVER = "https://paddle.test"
FRESH, DUE, EXPIRED = 3600, 100, -100


def stored(number, seconds_left, *, renewable=True):
    end = int(time.time()) + seconds_left
    grant = SsoGrant("ada", "ada", f"refresh-{number}" if renewable else "", end - 300, end)
    return StoredToken(f"token-{number}", True, grant)


class Machine:
    """`spent` lists the refresh tokens that were sent. Each renewer stands for one process."""

    def __init__(self, folder):
        self.place = folder / "config", SERVER, "ada"
        self.spent, self.failure, self._numbers = [], None, itertools.count(1)

    def sign_in(self, token):
        token_file.save(*self.place, token)
        return self.renewer()

    def renewer(self):
        sign_in = token_renewal.SsoSignIn(*self.place, token_file.find(*self.place))
        return token_renewal.Renewer(sign_in, self._exchange)

    def _exchange(self, refresh_token):
        self.spent.append(refresh_token)
        if self.failure:
            raise self.failure
        return stored(next(self._numbers), FRESH)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("seconds_left", "refused", "token"),
    [(FRESH, "", "token-0"), (DUE, "", "token-1"), (EXPIRED, "", "token-1"), (FRESH, "token-0", "token-1")],
)
def test_a_token_is_renewed_when_it_is_about_to_expire_or_was_refused(machine, seconds_left, refused, token):
    current = machine.sign_in(stored(0, seconds_left)).current(refused)
    assert current.token == token and token_file.find(*machine.place) == current


def test_processes_that_renew_at_once_spend_the_refresh_token_once(machine):
    machine.sign_in(stored(0, EXPIRED))
    renewers = [machine.renewer() for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda renewer: renewer.current().token, renewers * 2))
    assert (tokens, machine.spent) == ({"token-1"}, ["refresh-0"])


@pytest.mark.parametrize("failure", [Unreachable("down"), Throttled("busy", 5), Refused("bad client", 502)])
def test_an_outage_leaves_a_valid_token_in_use_and_keeps_the_refresh_token(machine, failure):
    renewer, machine.failure = machine.sign_in(stored(0, DUE)), failure
    assert [renewer.current().token for _ in range(3)] == ["token-0"] * 3
    assert machine.spent == ["refresh-0"]
    with pytest.raises(type(failure)):
        renewer.current("token-0")
    machine.failure = None
    assert renewer.current("token-0").token == "token-1"


@pytest.mark.parametrize("failure", [NotSignedIn("it was refused"), Refused("it was refused", 403)])
def test_a_refusal_is_not_asked_for_again_and_a_new_sign_in_is_picked_up(machine, failure):
    renewer, machine.failure = machine.sign_in(stored(0, DUE)), failure
    for _ in range(2):
        with pytest.raises(
            NotSignedIn, match=f"refused; sign in again with `paddlectl login {SERVER} --sso`"
        ):
            renewer.current()
    machine.sign_in(stored(7, FRESH))
    assert (renewer.current().token, machine.spent) == ("token-7", ["refresh-0"])


def test_without_a_refresh_token_the_token_serves_until_it_expires(machine):
    assert machine.sign_in(stored(0, DUE, renewable=False)).current().token == "token-0"
    with pytest.raises(NotSignedIn, match="your sign-in has ended"):
        machine.sign_in(stored(0, EXPIRED, renewable=False)).current()


def test_a_running_program_does_not_bring_back_a_sign_in_after_logout(machine):
    renewer = machine.sign_in(stored(0, DUE))
    token_file.save(*machine.place, None)
    with pytest.raises(NotSignedIn, match="you have signed out"):
        renewer.current()
    assert (machine.spent, token_file.find(*machine.place)) == ([], None)


def test_a_refresh_token_is_not_spent_if_its_successor_could_not_be_saved(machine, tmp_path, monkeypatch):
    renewer = machine.sign_in(stored(0, EXPIRED))
    monkeypatch.setattr("paddlecloud.config.config_files._LOCK_SECONDS", 0)
    (tmp_path / "config.tokens.lock").touch()
    with pytest.raises(Error, match="another program is changing"):
        renewer.current()
    assert machine.spent == []


def test_a_renewal_that_never_ends_does_not_hold_up_others_for_ever(machine, monkeypatch):
    renewer = machine.sign_in(stored(0, EXPIRED))
    monkeypatch.setattr(token_file, "_RENEWAL_LOCK_SECONDS", 0)
    with token_file.renewal_lock(machine.place[0]), pytest.raises(Error, match="is renewing your sign-in"):
        renewer.current()


@pytest.mark.parametrize("skew", [-7200, 0, 7200])
def test_a_wrong_clock_does_not_move_the_renewal(skew):
    server_time = int(time.time()) + skew
    before = time.time()
    grant = token_renewal.read_answer(
        {"token": "t", "user": "ada", "expires": server_time + 3600}, server_time
    ).sso
    assert before + 3598 <= grant.expires <= time.time() + 3600
    assert grant.expires - grant.renew_at == 300


@pytest.mark.parametrize(
    "fault",
    [{"token": "a\nb"}, {"user": None}, {"expires": "soon"}, {"expires": 10**400}, {"refresh_token": [1]}],
)
def test_a_malformed_answer_is_not_taken(fault):
    with pytest.raises(ValueError):
        token_renewal.read_answer({"token": "t", "user": "ada", "expires": 5} | fault, 0)


def test_a_token_file_of_the_released_version_keeps_its_entries_and_its_format(machine, tmp_path):
    (file := tmp_path / "config.tokens").write_text(
        f"format: 1\ntokens:\n- {{server: '{SERVER}', user: bob, token: paddle.bob.1, origin: password,\n"
        "   merged: [{file: /k, token: paddle.bob.2}]}\n"
    )
    machine.sign_in(stored(0, EXPIRED)).current()
    assert token_file.find(machine.place[0], SERVER, "bob") == StoredToken("paddle.bob.1", True)
    assert [merge.token for merge in token_file.merges(machine.place[0], SERVER, "bob")] == ["paddle.bob.2"]
    assert file.read_text().startswith("format: 1\n") and file.stat().st_mode & 0o777 == 0o600


def test_another_kind_of_token_leaves_no_refresh_token_behind(machine, tmp_path):
    machine.sign_in(stored(0, FRESH))
    token_file.save(*machine.place, StoredToken("pasted", False))
    assert "refresh-0" not in (tmp_path / "config.tokens").read_text()
