"""Fits y = 2*x0 - 3*x1 + 1 with TensorFlow's ParameterServerStrategy. Every pod runs this file.

The chief hands out steps, the workers compute them, and the pserver holds the weights. Each worker's data
varies in one input and is 0 in the other, so no worker can learn both weights alone.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

WEIGHTS, BIAS = [2.0, -3.0], 1.0
MAX_ROUNDS, STEPS_PER_ROUND, RATE, GOOD_LOSS = 500, 10, 0.1, 1e-6


def shard() -> tf.data.Dataset:
    """Returns a worker's data. The chief traces this once, so the worker's index is a tensor."""
    worker = tf.distribute.coordinator.experimental_get_current_worker_index()
    x = tf.random.stateless_normal([64, 1], seed=[1, 1]) * tf.one_hot(worker % 2, 2)
    return tf.data.Dataset.from_tensors((x, tf.linalg.matvec(x, WEIGHTS) + BIAS)).repeat()


def held_out_loss(line: np.ndarray) -> float:
    """Returns the loss on held-out points, which no worker learns from."""
    x = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    return float(np.mean((x @ line[:2] + line[2] - (x @ WEIGHTS + BIAS)) ** 2))


def coordinate(resolver: tf.distribute.cluster_resolver.ClusterResolver) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        line = tf.Variable(tf.zeros(3))

    def descend(x: tf.Tensor, y: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, line[:2]) + line[2] - y) ** 2)
        line.assign_sub(RATE * tape.gradient(loss, line))

    @tf.function
    def train_step(batches: Iterator) -> None:
        strategy.run(descend, next(batches))

    batches = iter(coordinator.create_per_worker_dataset(shard))
    # A step goes to whichever worker is free, so the chief goes on until the shared model is good.
    for round_ in range(MAX_ROUNDS):
        loss = held_out_loss(line.numpy())
        print(f"step {round_ * STEPS_PER_ROUND:3}  loss {loss:.2e}")
        if loss < GOOD_LOSS:
            break
        for _ in range(STEPS_PER_ROUND):
            coordinator.schedule(train_step, args=(batches,))
        coordinator.join()
    else:
        sys.exit(f"the loss is still {loss:.2e} after {MAX_ROUNDS * STEPS_PER_ROUND} steps")

    *weights, bias = (round(float(value), 4) for value in line.numpy())
    workers = resolver.cluster_spec().num_tasks("worker")
    result = json.dumps({"world_size": workers, "weights": weights, "bias": bias})
    Path("result-0.json").write_text(result + "\n")
    print(result)


def main() -> None:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type == "chief":
        coordinate(resolver)
    else:
        server = tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc")
        server.join()  # The cluster stops it when the chief has ended.


if __name__ == "__main__":
    main()
