"""The teams of `doctor --job` go again however the run ends, and no other team is touched."""

import signal
from unittest import mock

import pytest

from paddle_core.accounts import Account
from paddlecloud.errors import Refused
from paddlectl.cluster import temporary_teams


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_a_second_does_not_stop_the_removal(number):
    steps, handler = [], signal.getsignal(number)

    def remove_all():
        signal.raise_signal(number)
        steps.append("removed")

    with (
        pytest.raises(KeyboardInterrupt),
        temporary_teams.removed_at_exit(mock.Mock(remove_all=remove_all), lambda: None),
    ):
        signal.raise_signal(number)
        steps.append("went on")
    assert steps == ["removed"] and signal.getsignal(number) is handler


@pytest.mark.parametrize(("code", "is_ours"), [(409, False), (403, False), (504, True)])
def test_a_refused_team_is_removed_only_if_it_was_stored_for_us(code, is_ours):
    connection = mock.Mock()
    connection.call.side_effect = Refused("no", code)
    teams = temporary_teams.TemporaryTeams(connection)
    with pytest.raises(Refused):
        teams.add()
    connection.call.side_effect = connection.items.side_effect = Refused("not allowed", 403)
    teams.remove_all()
    assert list(teams.left.values()) == (["not allowed"] if is_ours else [])


@pytest.mark.parametrize(
    ("name", "age", "expected"),
    [("doctor-0123456789ab", 8000, True), ("doctor-0123456789ab", 600, False), ("doctor-who", 8000, False)],
)
def test_a_team_that_a_killed_doctor_left_is_recognized(name, age, expected):
    assert temporary_teams.is_abandoned(Account(name, "id", "team", 0), age) == expected
