"""Fits 16 weights with Paddle's parameter servers, while trainers come and go. Both roles run this file.

Shard N varies only input N, so a weight is learned only as often as its shard is trained on.
"""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet

import paddle_shards

WEIGHTS = np.arange(16) / 4 - 2.125
RECORDS, PASSES, RATE = 32, 12, 0.25
# This pause simulates a real model's work, so that there is time to watch the job and to scale it.
PAUSE = float(os.environ.get("PAUSE", "0.5"))


def lines(start: int, stop: int) -> list[str]:
    """For each input, a line holds the number of values and then the values."""
    xs = [np.eye(len(WEIGHTS))[record // RECORDS] * (-1) ** record for record in range(start, stop)]
    return [f"{len(x)} {' '.join(map(str, x))} 1 {x @ WEIGHTS}\n" for x in xs]


def learn(executor: paddle.static.Executor, inputs: list, shard: paddle_shards.Shard) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(lines(shard.start, shard.stop))
        file.flush()
        dataset = paddle.distributed.QueueDataset()
        dataset.init(batch_size=RECORDS, thread_num=1, use_var=inputs, pipe_command="cat")
        dataset.set_filelist([file.name])
        with contextlib.redirect_stdout(None):  # Paddle prints its settings on every call.
            executor.train_from_dataset(paddle.static.default_main_program(), dataset)
    time.sleep(PAUSE)


def save(executor: paddle.static.Executor, queue: paddle_shards.Queue) -> np.ndarray:
    scope, program = paddle.static.global_scope(), paddle.static.default_main_program()
    with queue.checkpoint() as folder:
        # This fetches the weights from the pservers first, so they hold every shard that is done.
        fleet.save_dense_params(executor, str(folder / "weights"), scope, program)
    return np.array(scope.find_var("weights").get_tensor()).flatten()


def connect(executor: paddle.static.Executor) -> None:
    """Connects to the pservers. The other trainers wait until trainer 0 has initialised the weights there.

    Trainer 0 overwrites the pservers' weights with its own, which would undo any shard trained on earlier.
    """
    ready = Path(os.environ["PADDLE_CLOUD_CHECKPOINT_DIR"], f"ready-{os.environ['PADDLE_CLOUD_ATTEMPT']}")
    executor.run(paddle.static.default_startup_program())
    if not fleet.is_first_worker():
        while not ready.exists():
            time.sleep(0.2)
    elif saved := paddle_shards.last_checkpoint():
        print(f"going on from {saved.name}")
        weights = paddle.static.default_main_program().global_block().var("weights")
        paddle.static.load_vars(executor, str(saved), vars=[weights], filename="weights")
    fleet.init_worker()
    ready.touch()


def train(inputs: list) -> None:
    executor, saved_in = paddle.static.Executor(paddle.CPUPlace()), None
    connect(executor)
    data = {"made-up": len(WEIGHTS) * RECORDS}
    with paddle_shards.Queue(data, records=RECORDS, passes=PASSES) as queue:
        for shard in queue:
            learn(executor, inputs, shard)
            if fleet.is_first_worker() and saved_in != shard.pass_number:
                saved_in = shard.pass_number
                print(f"pass {saved_in:2}  loss {np.mean((save(executor, queue) - WEIGHTS) ** 2):.2e}")
        if fleet.is_first_worker():
            result = json.dumps({"weights": [round(float(weight), 4) for weight in save(executor, queue)]})
            Path("result.json").write_text(result + "\n")
            print(result)
    fleet.stop_worker()


def main() -> None:
    paddle.enable_static()
    fleet.init()
    x = paddle.static.data("x", [None, len(WEIGHTS)])
    y = paddle.static.data("y", [None, 1])
    guess = paddle.static.nn.fc(x, 1, weight_attr="weights", bias_attr=False)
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
