"""Fits y = 2*x0 - 3*x1 + 1 with Lightning, which starts a process for each of a trainer's GPUs.

Each process's data varies in one input and is 0 in the other, so no process can learn both weights alone.
"""

import json
from pathlib import Path

import pytorch_lightning as pl
import torch

WEIGHTS, BIAS = [2.0, -3.0], 1.0
STEPS, RATE = 100, 0.2


class Line(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.line = torch.nn.Linear(2, 1)

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        torch.manual_seed(self.global_rank)
        x = torch.zeros(64, 2)
        x[:, self.global_rank % 2] = torch.randn(64)
        y = x @ torch.tensor(WEIGHTS).unsqueeze(1) + BIAS
        return torch.utils.data.DataLoader([(x, y)] * STEPS, batch_size=None)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=RATE)

    def training_step(self, batch: list[torch.Tensor], step: int) -> torch.Tensor:
        x, y = batch
        loss = torch.nn.functional.mse_loss(self.line(x), y)
        if step % 10 == 0:
            print(f"step {step:2}  loss {loss.item():.2e}")
        return loss

    def on_train_end(self) -> None:
        values = [*self.line.weight.flatten().tolist(), self.line.bias.item()]
        *weights, bias = (round(value, 4) for value in values)
        place = {"device": str(self.line.weight.device), "threads": torch.get_num_threads()}
        result = json.dumps(
            {"world_size": self.trainer.world_size, "weights": weights, "bias": bias, **place}
        )
        Path(f"result-{self.global_rank}.json").write_text(result + "\n")
        print(result)
        self.trainer.strategy.barrier()  # Rank 0 hosts the store that the others use, so it must stay.


def main() -> None:
    # The job's variables give num_nodes. Each process has data of its own, so no sampler has to split it.
    trainer = pl.Trainer(
        max_epochs=1,
        use_distributed_sampler=False,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Line())


if __name__ == "__main__":
    main()
