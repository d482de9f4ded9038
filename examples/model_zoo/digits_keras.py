"""A convolutional network that reads handwritten digits of 8 by 8 pixels, from digits/*.tfrecord."""

import keras
import tensorflow as tf

from paddle_job import Mode


def model(filters=16):
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(filters, 3, padding="same", activation="relu"),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.Conv2D(2 * filters, 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )


def loss(labels, predictions):
    return keras.losses.sparse_categorical_crossentropy(labels, predictions)


def optimizer():
    return keras.optimizers.Adam(0.005)


def feed(dataset, mode, metadata):
    fields = {"image": tf.io.FixedLenFeature([8, 8, 1], tf.float32)}
    if mode != Mode.PREDICTION:
        fields["label"] = tf.io.FixedLenFeature([], tf.int64)

    def parse(record):
        example = tf.io.parse_single_example(record, fields)
        image = example["image"] / 16
        return image if mode == Mode.PREDICTION else (image, example["label"])

    return dataset.map(parse)


def eval_metrics_fn():
    return {"accuracy": keras.metrics.SparseCategoricalAccuracy()}


def callbacks():
    return [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)]
