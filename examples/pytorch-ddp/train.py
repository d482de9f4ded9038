"""Fits y = 2*x0 - 3*x1 + 1 with PyTorch's DistributedDataParallel, under `python` or `torchrun`.

Each trainer's data varies in one input and is 0 in the other, so no trainer can learn both weights alone.
"""

import json
import os
from pathlib import Path

import torch
import torch.distributed as dist

WEIGHTS, BIAS = [2.0, -3.0], 1.0
STEPS, RATE = 100, 0.2


def shard(rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(rank)
    x = torch.zeros(64, 2)
    x[:, rank % 2] = torch.randn(64)
    return x, x @ torch.tensor(WEIGHTS).unsqueeze(1) + BIAS


def train(device: torch.device) -> None:
    rank = dist.get_rank()
    x, y = (tensor.to(device) for tensor in shard(rank))
    line = torch.nn.Linear(2, 1).to(device)
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)

    for step in range(STEPS):
        loss = torch.nn.functional.mse_loss(model(x), y)
        if step % 10 == 0:
            print(f"step {step:2}  loss {loss.item():.2e}")
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    *weights, bias = (round(value, 4) for value in [*line.weight.flatten().tolist(), line.bias.item()])
    place = {"device": str(line.weight.device), "threads": torch.get_num_threads()}
    result = json.dumps({"world_size": dist.get_world_size(), "weights": weights, "bias": bias, **place})
    Path(f"result-{rank}.json").write_text(result + "\n")
    print(result)


def main() -> None:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo")
    train(device)
    dist.barrier()  # Trainer 0 hosts the store that the others use, so it must not leave first.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
