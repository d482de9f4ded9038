import base64
import io
import zipfile
from dataclasses import replace

import pytest

from paddle_controller.jobs import pod_builder, runtime_library
from tests.controller.jobs.observed_jobs import make_spec
from tests.controller.jobs.test_pod_builder import SETTINGS


@pytest.mark.parametrize(
    ("line", "has_zoo"), [("python train.py", False), ("python -m paddle_zoo train", True)]
)
def test_only_a_model_zoo_job_gets_the_runner(line, has_zoo):
    spec = make_spec()
    library = pod_builder.build_library(
        replace(spec, trainer=replace(spec.trainer, entrypoint=line)), SETTINGS
    )
    packed = base64.b64decode(library["binaryData"][runtime_library.FILE_NAME])
    names = zipfile.ZipFile(io.BytesIO(packed)).namelist()
    assert ("paddle_job/mode.py" in names, "paddle_zoo/__main__.py" in names) == (True, has_zoo)
    assert len(packed) < 512 << 10  # A ConfigMap holds 1 MiB.
