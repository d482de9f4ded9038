"""The URL of the shared volume."""

import pytest

from paddle_controller.base.settings import Volume


@pytest.mark.parametrize(
    "url",
    [
        "/srv", "s3://b/x", "hostpath:///", "hostpath://srv/x", "hostpath:///a/../b", "hostpath:///a#b",
        "hostpath:///a?b", "nfs:///x", "nfs://s:2049/x", "nfs://me@s/x", "cephfs://id/x?fs=f",
        "cephfs://id/x?fs=f&secret=key", "cephfs://id/x?fs=f&secret=/key",
    ],
)  # fmt: skip
def test_a_volume_that_would_be_misread_is_refused(url):
    with pytest.raises(ValueError, match="must be hostpath"):
        Volume.read(url)
