"""Fits y = 2*x0 - 3*x1 + 1 with one parameter server and only the standard library.

Each trainer's data varies in one input and is 0 in the other, so no trainer can learn both weights alone.
"""

import json
import os
import random
import socket
import socketserver
import threading
from pathlib import Path

WEIGHTS, BIAS = [2.0, -3.0], 1.0
STEPS, RATE = 100, 0.2
TRAINERS = int(os.environ["PADDLE_TRAINERS_NUM"])


def serve() -> None:
    """Waits for a gradient from every trainer, steps along their mean, and answers with the parameters."""
    parameters = [0.0, 0.0, 0.0]  # Two weights and the bias.
    gradients: dict[int, list[float]] = {}

    def update() -> None:
        for index, column in enumerate(zip(*gradients.values(), strict=True)):
            parameters[index] -= RATE * sum(column) / len(column)

    everyone = threading.Barrier(TRAINERS, action=update)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            # The cluster's startup probe connects and sends no line, so it never counts as a trainer.
            for line in self.rfile:
                rank, gradient = json.loads(line)
                gradients[rank] = gradient
                everyone.wait()
                self.wfile.write(json.dumps([parameters, len(gradients)]).encode() + b"\n")

    with socketserver.ThreadingTCPServer(("", int(os.environ["PADDLE_PORT"])), Handler) as server:
        print(f"serving {TRAINERS} trainers")
        server.serve_forever()  # The cluster stops it when the trainers have ended.


def shard(rank: int) -> list[tuple[list[float], float]]:
    """Returns rows of (x, y). The last x is always 1, and its weight is the bias."""
    generator = random.Random(rank)
    rows = []
    for _ in range(64):
        x = [0.0, 0.0, 1.0]
        x[rank % 2] = generator.gauss(0, 1)
        rows.append((x, dot([*WEIGHTS, BIAS], x)))
    return rows


def dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))


def train() -> None:
    rank = int(os.environ["PADDLE_TRAINER_ID"])
    host, port = os.environ["PADDLE_PSERVERS_IP_PORT_LIST"].split(":")
    rows, parameters = shard(rank), [0.0, 0.0, 0.0]
    with socket.create_connection((host, int(port))) as pserver, pserver.makefile() as answers:
        for step in range(STEPS):
            errors = [dot(parameters, x) - y for x, y in rows]
            if step % 10 == 0:
                print(f"step {step:2}  loss {dot(errors, errors) / len(rows):.2e}")
            gradient = [2 * dot(errors, [x[i] for x, _ in rows]) / len(rows) for i in range(3)]
            pserver.sendall(json.dumps([rank, gradient]).encode() + b"\n")
            parameters, world_size = json.loads(answers.readline())

    *weights, bias = (round(value, 4) for value in parameters)
    result = json.dumps({"world_size": world_size, "weights": weights, "bias": bias})
    Path(f"result-{rank}.json").write_text(result + "\n")
    print(result)


if __name__ == "__main__":
    if os.environ["TRAINING_ROLE"] == "PSERVER":
        serve()
    else:
        train()
