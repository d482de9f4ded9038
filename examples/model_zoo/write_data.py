"""Writes the data of the shipped models from the sets that come with scikit-learn. It downloads nothing.

    python write_data.py FOLDER

`digits` is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak. `breast_cancer` is
"Breast Cancer Wisconsin (Diagnostic)" by W. Wolberg, O. Mangasarian, N. Street and W. Street. Both are from
the UCI Machine Learning Repository, under CC BY 4.0.

Each set gets a train.csv and a held-out test.csv, with a header and with the label in the last column.
Where TensorFlow is installed, the digits are also written as train.tfrecord and test.tfrecord.
"""

import argparse
import csv
import importlib.util
from pathlib import Path

from sklearn import datasets
from sklearn.model_selection import train_test_split

HELD_OUT = 0.3


def split(table):
    """Returns the rows and labels of each part. Every run gives the same parts."""
    train_rows, test_rows, train_labels, test_labels = train_test_split(
        table.data, table.target, test_size=HELD_OUT, stratify=table.target, random_state=0
    )
    return {"train": (train_rows, train_labels), "test": (test_rows, test_labels)}


def write_csv(path, columns, rows, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*(column.replace(" ", "_") for column in columns), "label"])
        for number, row in enumerate(rows):
            writer.writerow([*(f"{value:g}" for value in row), labels[number]])
    print(f"{path}: {len(rows)} records")


def write_tfrecord(path, rows, labels):
    """Each record is a tf.train.Example with `image`, 64 floats from 0 to 16, and `label`, an integer."""
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for number, row in enumerate(rows):
            example = tf.train.Example()
            example.features.feature["image"].float_list.value.extend(row)
            example.features.feature["label"].int64_list.value.append(labels[number])
            writer.write(example.SerializeToString(deterministic=True))
    print(f"{path}: {len(rows)} records")


def main():
    parser = argparse.ArgumentParser(description="Write the data of the shipped models.")
    parser.add_argument("folder", type=Path, help="where digits/ and breast_cancer/ are made")
    folder = parser.parse_args().folder
    tables = {"digits": datasets.load_digits(), "breast_cancer": datasets.load_breast_cancer()}
    if existing := [str(folder / name) for name in tables if (folder / name).exists()]:
        parser.error(f"{existing[0]} exists already; remove it or choose another folder")
    for name, table in tables.items():
        for part, (rows, labels) in split(table).items():
            write_csv(folder / name / f"{part}.csv", table.feature_names, rows, labels)
            if name == "digits" and importlib.util.find_spec("tensorflow"):
                write_tfrecord(folder / name / f"{part}.tfrecord", rows, labels)


if __name__ == "__main__":
    main()
