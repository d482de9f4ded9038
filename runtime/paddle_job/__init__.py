"""What a training program can tell PaddleCloud. Every pod has this package, and so has a laptop with the SDK.

It runs in users' images, so it needs only the standard library of Python 3.8.
"""

from paddle_job.metrics import log
from paddle_job.mode import Mode

__all__ = ["Mode", "log"]
