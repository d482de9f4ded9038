import pytest

from paddle_core import sweep_results
from paddle_core.sweep_results import TrialResult


def test_parameters_sort_as_numbers_and_then_as_text():
    trials = [TrialResult(text, "Pending", {"lr": text}, {}) for text in ("auto", "10", "1e-3", "9")]
    trials.insert(0, TrialResult("none", "Pending", {}, {}))
    assert [trial.name for trial in sweep_results.sort(trials, "param.lr")] == [
        "1e-3",
        "9",
        "10",
        "auto",
        "none",
    ]


def test_any_metric_is_a_sort_key_only_until_some_trial_has_logged():
    sweep_results.check_sort_key([TrialResult("a", "Pending", {}, {})], "metric.los")
    with pytest.raises(ValueError, match=r'did you mean "metric\.loss"'):
        sweep_results.check_sort_key([TrialResult("a", "Running", {}, {"loss": 1})], "metric.los")
