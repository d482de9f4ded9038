"""The settings that the leader writes on its Lease."""

from paddle_core import settings_report
from paddle_core.settings_report import SettingsReport

REPORT = SettingsReport(True, "rack", {"nvidia.com/gpu": "nvidia"}, {"a": "b"}, {"c": "d"})


def lease(holder):
    annotations = settings_report.to_annotations(REPORT, "first")
    return {"metadata": {"annotations": annotations}, "spec": {"holderIdentity": holder}}


def test_a_report_counts_only_while_its_writer_leads():
    assert settings_report.from_lease(lease("first")) == REPORT
    assert settings_report.from_lease(lease("second")) is None
    assert settings_report.from_lease({}) is None
