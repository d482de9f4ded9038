"""A wide-and-deep model that gives the chance that a tumour is benign, from breast_cancer/*.csv.

The wide part has a weight for each range of each measure, and for each pair of ranges of two measures.
The deep part is a small network on the measures themselves. It is an example, and no aid to diagnosis.
"""

import keras
import tensorflow as tf
from keras import layers

from paddle_job import Mode

# The columns that the model reads, each with its median in the training data.
MEDIANS = {
    "radius_error": 0.31,
    "worst_radius": 14.9,
    "worst_texture": 25.2,
    "worst_area": 678.0,
    "worst_smoothness": 0.13,
    "worst_concavity": 0.23,
    "worst_concave_points": 0.099,
    "worst_symmetry": 0.28,
}
CROSSES = [("worst_radius", "worst_texture"), ("worst_area", "worst_concave_points")]
# The ends of the ranges, as shares of the median above or below it.
BOUNDARIES = [-0.5, -0.25, -0.1, 0.0, 0.1, 0.25, 0.5, 1.0]
BINS = 128


def model():
    inputs = {name: keras.Input((1,), name=name) for name in MEDIANS}
    measures = {name: layers.Rescaling(1 / MEDIANS[name], offset=-1)(inputs[name]) for name in MEDIANS}

    ranges = {name: layers.Discretization(BOUNDARIES)(measures[name]) for name in MEDIANS}
    crosses = [layers.HashedCrossing(BINS)((ranges[first], ranges[second])) for first, second in CROSSES]
    wide = [
        layers.Flatten()(layers.Embedding(BINS, 1, embeddings_regularizer=keras.regularizers.L2(0.01))(ids))
        for ids in [*ranges.values(), *crosses]
    ]

    deep = layers.Concatenate()(list(measures.values()))
    deep = layers.Dense(16, activation="tanh", kernel_regularizer=keras.regularizers.L2(0.0005))(deep)
    deep = layers.Dense(1)(deep)
    return keras.Model(inputs, layers.Activation("sigmoid")(layers.Add()([*wide, deep])))


def loss(labels, predictions):
    return keras.losses.binary_crossentropy(labels, predictions)


def optimizer():
    return keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(0.05, 100, 0.2))


def feed(dataset, mode, metadata):
    columns = [name.lower() for name in metadata.column_names]

    def parse(row):
        def read(name):
            return tf.strings.to_number([row[columns.index(name)]])

        features = {name: read(name) for name in MEDIANS}
        return features if mode == Mode.PREDICTION else (features, read("label"))

    return dataset.map(parse)


def eval_metrics_fn():
    return {"accuracy": keras.metrics.BinaryAccuracy(), "auc": keras.metrics.AUC()}
