"""An ordinary torchrun script: it loads its checkpoint, and saves one after each step.

The test steers it with files in its folder, and reads what it did from the file `steps`.
"""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, POD = 300, os.environ["PADDLE_CLOUD_RANK"]
CHECKPOINT = Path(os.environ["PADDLE_CLOUD_CHECKPOINT_DIR"], "model.pt")
# A new pod can give this process the ID that an earlier one had.
PROCESS = time.time_ns()


def obey(name):
    """Whether the test has left this order for this pod. Each order holds once."""
    if found := Path(f"{name}-{POD}").exists():
        Path(f"{name}-{POD}").unlink()
    return found


dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model, start = torch.nn.Linear(2, 1), 0
if CHECKPOINT.exists():
    weights, start = torch.load(CHECKPOINT)
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
for step in range(start, STEPS):
    if obey("crash"):
        raise ValueError("no label")
    if obey("freeze"):
        os.kill(os.getppid(), 19)
        os.kill(os.getpid(), 19)
    inputs = torch.randn(16, 2)
    loss = (parallel(inputs)[:, 0] - inputs @ torch.tensor([2.0, -3.0]) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    for weight in model.parameters():
        weight.data -= 0.1 * weight.grad
    if rank == 0:
        torch.save((model.state_dict(), step + 1), CHECKPOINT.with_suffix(".new"))
        CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)
        with Path("steps").open("a") as file:
            file.write(f"{step} {size} {PROCESS}\n")
    time.sleep(Path("slow").exists())
dist.destroy_process_group()
if rank == 0:
    Path("result").write_text(str([*model.weight[0].tolist(), model.bias.item()]))
