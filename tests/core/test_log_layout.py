"""The names of kept logs, which users' scripts and earlier releases rely on."""

from paddle_core import log_layout
from paddle_core.training_job import TrainingJob

UID = "0123abcd-0000-4000-8000-000000000000"


def test_the_path_of_a_log():
    folder = log_layout.job_folder(TrainingJob.read({"metadata": {"name": "fit", "uid": UID}}))
    assert log_layout.attempt_folder(folder, 2) == "logs/fit-0123abcd/attempt-2"
    assert [log_layout.file_name("trainer-1", n) for n in (0, 2)] == ["trainer-1.log", "trainer-1.2.log"]
    assert log_layout.belongs_to(folder, UID) and not log_layout.belongs_to(folder, "f" + UID)


def test_other_entries_are_not_taken_for_a_job_or_an_attempt():
    entries = ["fit-0123abcd", "fit-a-0123abcd", "fit-0123abc", "fit-notes"]
    assert log_layout.folders_named("fit", entries) == ["logs/fit-0123abcd"]
    assert log_layout.attempts(["attempt-10", "attempt-2", "attempt-", "notes"]) == [2, 10]


def test_trainers_come_first_by_rank():
    assert log_layout.in_order(["pserver-0", "trainer-10", "trainer-2"]) == [
        "trainer-2",
        "trainer-10",
        "pserver-0",
    ]
