"""A convolutional network in PyTorch for 8 x 8 images of digits. write_data.py writes its CSV files."""

import torch
from torch import nn

from paddle_job import Mode


def custom_model(channels=16):
    return nn.Sequential(
        nn.Conv2d(1, channels, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(channels, 2 * channels, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(2 * channels * 4 * 4, 10),
    )


def loss(labels, predictions):
    return nn.functional.cross_entropy(predictions, labels)


def optimizer(model):
    adam = torch.optim.Adam(model.parameters(), lr=0.01)
    return adam, torch.optim.lr_scheduler.ExponentialLR(adam, gamma=0.995)


def feed(records, mode, metadata):
    """Each record is a row of 64 pixels from 0 to 16, and then the label, which prediction does not need."""
    pixels = torch.tensor([[float(cell) for cell in row[:64]] for row in records])
    images = pixels.reshape(len(records), 1, 8, 8) / 16
    if mode == Mode.PREDICTION:
        return images
    return images, torch.tensor([int(row[64]) for row in records])


def eval_metrics_fn():
    return {"accuracy": lambda labels, predictions: predictions.argmax(dim=1) == labels}
