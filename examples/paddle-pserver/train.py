"""Fits y = 2*x0 - 3*x1 + 1 with PaddlePaddle's parameter servers. Both roles run this file.

Each trainer's data varies in one input and is 0 in the other, so no trainer can learn both weights alone.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet

WEIGHTS, BIAS = [2.0, -3.0], 1.0
MAX_PASSES, RATE, GOOD_LOSS = 500, 0.1, 1e-6


def shard(rank: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.zeros((64, 2))
    x[:, rank % 2] = np.random.default_rng(rank).normal(size=len(x))
    return x, x @ WEIGHTS + BIAS


def read(name: str) -> np.ndarray:
    return np.array(paddle.static.global_scope().find_var(name).get_tensor()).flatten()


def held_out_loss() -> float:
    """Returns the loss on held-out points, which no trainer learns from."""
    x = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    return float(np.mean((x @ read("weights") + read("bias") - (x @ WEIGHTS + BIAS)) ** 2))


def train(inputs: list) -> None:
    rank = fleet.worker_index()
    x, y = shard(rank)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()

    with tempfile.NamedTemporaryFile("w") as file:
        # For each input, a line holds the number of values and then the values.
        file.writelines(f"2 {x0} {x1} 1 {target}\n" for (x0, x1), target in zip(x, y, strict=True))
        file.flush()
        dataset = paddle.distributed.QueueDataset()
        # Each pass is one batch. With so small a model, further batches would run before new weights are
        # fetched, and training would diverge.
        dataset.init(batch_size=len(x), thread_num=1, use_var=inputs, pipe_command="cat")
        dataset.set_filelist([file.name])
        # Asynchronous trainers do not wait for each other, so each goes on until the shared model is good.
        for step in range(MAX_PASSES):
            # Only this call trains through the pservers. A loop of executor.run(feed=...) learns nothing.
            with contextlib.redirect_stdout(None):  # Paddle prints its settings on every call.
                executor.train_from_dataset(paddle.static.default_main_program(), dataset)
            loss = held_out_loss()
            if step % 5 == 0:
                print(f"step {step:2}  loss {loss:.2e}")
            if loss < GOOD_LOSS:
                break
        else:
            sys.exit(f"the loss is still {loss:.2e} after {MAX_PASSES} passes")

    *weights, bias = (round(float(value), 4) for value in [*read("weights"), *read("bias")])
    result = json.dumps({"world_size": fleet.worker_num(), "weights": weights, "bias": bias})
    Path(f"result-{rank}.json").write_text(result + "\n")
    print(result)
    fleet.stop_worker()


def main() -> None:
    paddle.enable_static()
    fleet.init()
    x = paddle.static.data("x", [None, 2])
    y = paddle.static.data("y", [None, 1])
    guess = paddle.static.nn.fc(x, 1, weight_attr="weights", bias_attr="bias")
    loss = paddle.nn.functional.mse_loss(guess, y)
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    fleet.distributed_optimizer(paddle.optimizer.SGD(RATE), strategy).minimize(loss)

    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()  # The cluster stops it when the trainers have ended.
    else:
        train([x, y])


if __name__ == "__main__":
    main()
