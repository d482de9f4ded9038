"""Fits y = 2*x0 - 3*x1 + 1 with PaddlePaddle's collective mode, in which the trainers average gradients.

Each trainer's data varies in one input and is 0 in the other, so no trainer can learn both weights alone.
"""

import json
from pathlib import Path

import paddle
import paddle.distributed as dist

WEIGHTS, BIAS = [2.0, -3.0], 1.0
STEPS, RATE = 100, 0.2


def shard(rank: int) -> tuple[paddle.Tensor, paddle.Tensor]:
    paddle.seed(rank + 1)
    x = paddle.zeros([64, 2])
    x[:, rank % 2] = paddle.randn([64])
    return x, x @ paddle.to_tensor(WEIGHTS).unsqueeze(1) + BIAS


def main() -> None:
    dist.init_parallel_env()
    rank = dist.get_rank()
    x, y = shard(rank)
    line = paddle.nn.Linear(2, 1)
    model = paddle.DataParallel(line)
    optimizer = paddle.optimizer.SGD(RATE, parameters=model.parameters())

    for step in range(STEPS):
        loss = paddle.nn.functional.mse_loss(model(x), y)
        if step % 10 == 0:
            print(f"step {step:2}  loss {loss.item():.2e}")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()

    *weights, bias = (round(value, 4) for value in [*line.weight.flatten().tolist(), line.bias.item()])
    result = json.dumps({"world_size": dist.get_world_size(), "weights": weights, "bias": bias})
    Path(f"result-{rank}.json").write_text(result + "\n")
    print(result)
    if dist.get_world_size() > 1:
        dist.barrier()  # Trainer 0 hosts the store that the others use, so it must not leave first.


if __name__ == "__main__":
    main()
