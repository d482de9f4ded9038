"""Fits y = weight * x + bias to the x,y rows of a CSV file, with only the standard library.

Usage: train.py DATA MODEL. Each trainer takes its share of the rows, and the first adds up their gradients.
"""

import csv
import json
import os
import socket
import sys
import time
from pathlib import Path

RANK = int(os.environ["PADDLE_TRAINER_ID"])
ENDPOINTS = os.environ["PADDLE_TRAINER_ENDPOINTS"].split(",")
STEPS, RATE, CONNECT_SECONDS = 400, 0.5, 300


def connect() -> list[socket.socket]:
    """Return the first trainer's connections to the others, or another trainer's connection to the first."""
    host, port = ENDPOINTS[0].rsplit(":", 1)
    if RANK == 0:
        with socket.create_server(("", int(port))) as server:
            server.settimeout(CONNECT_SECONDS)
            return [server.accept()[0] for _ in ENDPOINTS[1:]]
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return [socket.create_connection((host, int(port)))]
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def add_up(values: list[float], peers: list) -> list[float]:
    """Return the sum of every trainer's values."""
    if RANK == 0:
        received = [json.loads(peer.readline()) for peer in peers]
        values = [sum(column) for column in zip(values, *received, strict=True)]
    for peer in peers:
        print(json.dumps(values), file=peer, flush=True)
    return values if RANK == 0 else json.loads(peers[0].readline())


def main(data: Path, model: Path) -> None:
    with data.open() as file:
        rows = [(float(x), float(y)) for x, y in csv.reader(file)][RANK :: len(ENDPOINTS)]
    print(f"trainer {RANK} has {len(rows)} rows of {data}")
    peers = [connection.makefile("rw") for connection in connect()]
    trainers, count = add_up([1, len(rows)], peers)
    weight = bias = 0.0
    for _ in range(STEPS):
        errors = [(weight * x + bias - y, x) for x, y in rows]
        gradient = add_up([sum(error * x for error, x in errors), sum(error for error, _ in errors)], peers)
        weight -= RATE * 2 * gradient[0] / count
        bias -= RATE * 2 * gradient[1] / count
    if RANK == 0:
        result = {"trainers": trainers, "rows": count, "weight": round(weight, 2), "bias": round(bias, 2)}
        model.parent.mkdir(parents=True, exist_ok=True)
        model.write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
