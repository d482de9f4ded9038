"""Runs train.py as if Paddle's CPU build were a CUDA build, as far as `init_parallel_env` can tell.

Paddle's own code checks the variables and chooses the GPU and the backend. The CPU then stands in for that
GPU, and gloo for NCCL. The result's `device` says what Paddle chose.
"""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

from paddle.base import core
from paddle.distributed import parallel

chosen = {}
new_process_group = parallel._new_process_group_impl


class CudaCore:
    CommContextManager = SimpleNamespace(set_device_id=lambda gpu: None)

    def is_compiled_with_cuda(self):
        return True

    def CUDAPlace(self, gpu):
        chosen["gpu"] = gpu
        return core.CPUPlace()

    def __getattr__(self, name):
        return getattr(core, name)


def new_gloo_group(backend, *arguments, **options):
    chosen["backend"] = backend
    return new_process_group("gloo", *arguments, **options)


parallel.core, parallel._new_process_group_impl = CudaCore(), new_gloo_group
runpy.run_path("train.py", run_name="__main__")
result = Path(f"result-{parallel.get_rank()}.json")
device = f"gpu:{chosen['gpu']} {chosen['backend']}"
result.write_text(json.dumps(json.loads(result.read_text()) | {"device": device}))
