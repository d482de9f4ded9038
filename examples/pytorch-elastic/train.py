"""Learns which points lie inside a circle, with any number of trainers, which may change as it runs.

torchrun starts this script again whenever the trainers regroup. It goes on from its last checkpoint, and
takes the same optimizer steps as if nothing had happened.
"""

import contextlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

from paddle_shards import ElasticSampler, accumulate

EPOCHS, BATCH_SIZE, GLOBAL_BATCH_SIZE, RATE = 6, 8, 32, 0.05
CHECKPOINT_STEPS = 10
CHECKPOINT = Path(os.environ.get("PADDLE_CLOUD_CHECKPOINT_DIR", "."), "checkpoint.pt")


def make_data() -> tuple[TensorDataset, TensorDataset]:
    """Returns the samples to train on, and those that are held out."""
    x = torch.randn(1270, 2, generator=torch.Generator().manual_seed(0))
    y = (x.norm(dim=1) < 1.2).long()
    return TensorDataset(x[:770], y[:770]), TensorDataset(x[770:], y[770:])


def make_model() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))


def load(parts: dict) -> int:
    """Restores the parts and returns the step. Only rank 0 reads, as another node may see an older file."""
    saved = [None]
    if dist.get_rank() == 0 and CHECKPOINT.exists():
        saved = [torch.load(CHECKPOINT, map_location="cpu")]
    dist.broadcast_object_list(saved)
    if saved[0] is None:
        return 0
    for name, part in parts.items():
        part.load_state_dict(saved[0][name])
    return saved[0]["step"]


def save(parts: dict, step: int) -> None:
    """Replaces the checkpoint in one move, so that the weights and the sampler's position always agree."""
    if dist.get_rank() == 0:
        draft = CHECKPOINT.with_suffix(".draft")
        with draft.open("wb") as file:
            torch.save({"step": step, **{name: part.state_dict() for name, part in parts.items()}}, file)
            file.flush()
            os.fsync(file)
        draft.replace(CHECKPOINT)


def backward(model: DistributedDataParallel, x: torch.Tensor, y: torch.Tensor, weight: float) -> None:
    (torch.nn.functional.cross_entropy(model(x), y) * weight).backward()


def train(device: torch.device) -> None:
    torch.manual_seed(0)
    (data, held_out), network = make_data(), make_model().to(device)
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE, momentum=0.9)
    sampler = ElasticSampler(data)
    parts = {"model": network, "optimizer": optimizer, "sampler": sampler}
    step = load(parts)
    model = DistributedDataParallel(network)
    batches = accumulate(sampler, BATCH_SIZE, GLOBAL_BATCH_SIZE)
    loader = DataLoader(data, batch_sampler=batches, num_workers=2, persistent_workers=True)
    print(f"world size {sampler.num_replicas}: from sample {sampler.position} of epoch {sampler.epoch}")

    for epoch in range(sampler.epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for (x, y), batch in zip(loader, batches, strict=True):
            with contextlib.nullcontext() if batch.ends_step else model.no_sync():
                backward(model, x.to(device), y.to(device), batch.weight)
            if batch.ends_step:
                optimizer.step()
                optimizer.zero_grad()
                sampler.advance(batch.step_samples)
                step += 1
                if step % CHECKPOINT_STEPS == 0:
                    save(parts, step)

    save(parts, step)
    if dist.get_rank() == 0:
        x, y = (tensor.to(device) for tensor in held_out.tensors)
        accuracy = (network(x).argmax(dim=1) == y).float().mean().item()
        weights = torch.nn.utils.parameters_to_vector(network.parameters()).tolist()
        Path("result.json").write_text(json.dumps({"steps": step, "accuracy": accuracy, "weights": weights}))
        print(f"{step} steps, held-out accuracy {accuracy:.3f}")


def main() -> None:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo")
    train(device)
    dist.barrier()  # No rank leaves before rank 0 has written the result.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
