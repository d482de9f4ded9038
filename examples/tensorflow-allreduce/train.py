"""Fits y = 2*x0 - 3*x1 + 1 with TensorFlow's MultiWorkerMirroredStrategy, which averages gradients.

Each trainer's data varies in one input and is 0 in the other, so no trainer can learn both weights alone.
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

WEIGHTS, BIAS = [2.0, -3.0], 1.0
STEPS, RATE = 100, 0.2


def shard(rank: int) -> tuple[tf.Tensor, tf.Tensor]:
    x = np.zeros((64, 2))
    x[:, rank % 2] = np.random.default_rng(rank).normal(size=len(x))
    return tf.constant(x, tf.float32), tf.constant(x @ WEIGHTS + BIAS, tf.float32)


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # It reads TF_CONFIG.
    rank = strategy.cluster_resolver.task_id
    x, y = shard(rank)
    with strategy.scope():
        # Each update of this variable is the mean of the updates that the replicas ask for.
        line = tf.Variable(tf.zeros(3), aggregation=tf.VariableAggregation.MEAN)

    def descend() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, line[:2]) + line[2] - y) ** 2)
        line.assign_sub(RATE * tape.gradient(loss, line))
        return loss

    @tf.function
    def train_step() -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(descend), axis=None)

    for step in range(STEPS):
        loss = train_step()
        if step % 10 == 0:
            print(f"step {step:2}  loss {float(loss):.2e}")

    *weights, bias = (round(float(value), 4) for value in line.numpy())
    result = json.dumps({"world_size": strategy.num_replicas_in_sync, "weights": weights, "bias": bias})
    Path(f"result-{rank}.json").write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    main()
