"""Turns off the C++ warnings of torchrun's own process. An Elastic job's pods have it as `sitecustomize.py`.

Once trainer 0 has gone, each call to its store prints a page of C++ frames, which bury the cause.
PyTorch reads the level as it is imported, which is before it loads the plugin.
"""

import os
import sys

_HERE = os.path.dirname(__file__)  # noqa: PTH120


def _is_torchrun() -> bool:
    words = [word.rpartition("/")[2] for word in getattr(sys, "orig_argv", [])[1:]]
    is_model_zoo = "paddle_zoo" in words[:3] and "--torchrun" in words
    is_worker = "TORCHELASTIC_RUN_ID" in os.environ
    return not is_worker and (is_model_zoo or "torchrun" in words[:2] or "torch.distributed.run" in words[:3])


if _is_torchrun() and "TORCH_CPP_LOG_LEVEL" not in os.environ:
    # This leaves os.environ as it is, and that is what torchrun gives to its processes.
    os.putenv("TORCH_CPP_LOG_LEVEL", "ERROR")

# This runs the sitecustomize that this one hides. If there is none, `site` ignores the ImportError.
_position = sys.path.index(_HERE)
del sys.path[_position], sys.modules["sitecustomize"]
try:
    __import__("sitecustomize")
finally:
    sys.path.insert(_position, _HERE)
