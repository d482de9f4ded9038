"""The Keras engine on small models, with real TensorFlow and no cluster."""

import json
import random
import re

import pytest

# The time is for the framework's first download.
pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

# A file in ElasticDL's manner: a subclass, a dict of features, two outputs, and a feed that ignores its mode.
# Its Keras loss class, clipping, dropout and falling rate would each show a difference between two sizes.
MODEL = """
import os, signal
import keras, tensorflow as tf
from paddle_job import Mode

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.kinds = keras.layers.Embedding(4, 2, embeddings_regularizer="l2")
        self.norm, self.drop = keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)
        self.dense = keras.layers.Dense(2)

    def call(self, features, training=False):
        joined = tf.concat([self.kinds(features["kind"]), self.norm(features["x"], training=training)], 1)
        logits = self.dense(self.drop(joined, training=training))
        return {"logits": logits, "chance": tf.nn.softmax(logits)[:, 1], "x": features["x"][:, 0]}

def loss(labels, predictions):
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)(labels, predictions["logits"])

def optimizer():
    return keras.optimizers.SGD(0.3, momentum=0.5, global_clipnorm=0.6)

def feed(dataset, mode, metadata):
    def parse(row):
        features = {"x": tf.strings.to_number(row[:1]), "kind": tf.strings.to_number(row[1], tf.int32)}
        return features, tf.strings.to_number(row[2], tf.int32)
    return dataset.map(parse)

def shuffled(dataset, mode, metadata):
    return feed(dataset.shuffle(100), mode, metadata).prefetch(2)

def filtered(dataset, mode, metadata):
    return feed(dataset.filter(lambda row: row[1] != "3"), mode, metadata)

def cached(dataset, mode, metadata):
    return feed(dataset, mode, metadata).cache()

def misspelt(labels, predictions):
    return predictions["logit"]

def eval_metrics_fn():
    right = lambda labels, logits: tf.equal(tf.argmax(logits, 1, tf.int32), labels)
    return {"logits": {"accuracy": right}, "chance": {"auc": keras.metrics.AUC()}}

def callbacks():
    return [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)]

def terminate():
    def send(batch, logs):
        if batch == 1 and '"index": 1' in os.environ["TF_CONFIG"]:
            os.kill(os.getpid(), signal.SIGTERM)
    return [*callbacks(), keras.callbacks.LambdaCallback(on_train_batch_begin=send)]

def stop_early():
    return [keras.callbacks.EarlyStopping("val_loss", min_delta=9, patience=2)]
"""
# 50 records in steps of 12: an epoch's fifth step has one minibatch, so one of two trainers has none.
TRAIN = ["--training_data=../data.csv", "--num_epochs=2", "--minibatch_size=4", "--max_workers=3"]
VALIDATE = "--validation_data=../data.csv"


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("zoo"), random.Random(0)
    (folder / "net.py").write_text(MODEL)
    rows = [f"{x / 8},{chance.randrange(4)},{int(x + chance.gauss(0, 8) > 25)}\n" for x in range(50)]
    (folder / "data.csv").write_text("".join(["x,kind,label\n", *rows]))
    (folder / "bad.csv").write_text("".join(["x,kind,label\n", *rows[:30], "1,1,7\n", *rows[30:]]))
    return folder


@pytest.fixture(scope="module")
def run(keras_launcher, zoo):
    def run(name, command, *flags, trainers=1):
        return keras_launcher.zoo(zoo / name, command, zoo, "net.Net", *flags, trainers=trainers)

    return run


@pytest.fixture(scope="module")
def trained(run):
    return run("alone", "train", *TRAIN, VALIDATE, "--evaluation_steps=4", "--output=output").check().logs[0]


def test_training_evaluates_at_the_steps_asked_for_and_at_the_end(trained):
    assert re.findall(r"Evaluation after step (\d+): val_loss=\S+ val_logits_acc", trained) == [
        "4",
        "8",
        "10",
    ]


def test_a_run_that_is_stopped_and_resized_in_an_epoch_ends_with_the_weights_of_one_trainer(
    keras_launcher, zoo, run, trained
):
    stopped = run("resized", "train", *TRAIN, "--callbacks=terminate", trainers=2)
    assert stopped.codes == [143, 143], stopped.logs
    assert "Resuming after step 2 " in run("resized", "train", *TRAIN, "--num_epochs=1").check().logs[0]
    assert "Resuming after step 5 " in run("resized", "train", *TRAIN, trainers=2).check().logs[0]
    source = "result = [[a.ravel().tolist() for a in numpy.load(file).values()] for file in files]"
    files = [zoo / name / "checkpoints/version-10/weights.npz" for name in ("alone", "resized")]
    alone, resized = keras_launcher.script(source, files=files)
    # The moving mean and variance are of the first trainer's minibatches, and so depend on the size.
    del alone[3:5], resized[3:5]
    assert len(alone) == 5
    assert resized == [pytest.approx(weights, abs=1e-5) for weights in alone]


def test_three_trainers_evaluate_as_one_does_and_as_the_saved_model_alone(keras_launcher, zoo, run, trained):
    flags = [VALIDATE, "--checkpoint_dir_for_init=../alone/output", "--minibatch_size=4", "--output=metrics"]
    run("evaluate", "evaluate", *flags, trainers=3).check()
    metrics = json.loads((zoo / "evaluate/metrics").read_text())
    assert " ".join(f"val_{name}={value:.6g}" for name, value in metrics.items()) in trained
    source = """
x, kind, labels = numpy.loadtxt(f"{zoo}/data.csv", "float32", delimiter=",", skiprows=1).T
model = tf.saved_model.load(f"{zoo}/alone/output/saved_model")
outputs = model.serve({"x": x[:, None], "kind": kind.astype("int32")})
result = {
    "loss": float(keras.losses.SparseCategoricalCrossentropy(True)(labels, outputs["logits"])),
    "logits_accuracy": float(numpy.mean(numpy.argmax(outputs["logits"], 1) == labels)),
    "chance_auc": float(keras.metrics.AUC()(labels, outputs["chance"])),
}
"""
    assert metrics == pytest.approx(keras_launcher.script(source, zoo=zoo), abs=1e-5)


PREDICT = ["--prediction_data=../data.csv", "--checkpoint_dir_for_init=../alone/checkpoints", "--output=out"]


def test_predictions_keep_their_order_when_feed_shuffles(zoo, run, trained):
    run("shuffled", "predict", *PREDICT, "--feed=shuffled", "--minibatch_size=16").check()
    results = [json.loads(line) for line in (zoo / "shuffled/out").read_text().splitlines()]
    assert [result["x"] for result in results] == [x / 8 for x in range(50)]
    assert {len(result["logits"]) for result in results} == {2}


def test_a_record_that_feed_drops_from_predictions_is_named(zoo, run, trained):
    line = next(n for n, row in enumerate((zoo / "data.csv").read_text().splitlines(), 1) if ",3," in row)
    (log,) = run("dropped", "predict", *PREDICT, "--feed=filtered").logs
    assert f"data.csv, line {line}: feed made 0 examples of this record" in log.splitlines()[-1]
    assert not (zoo / "dropped/out").exists()


def test_early_stopping_remembers_its_patience_after_a_restart_and_feed_may_filter(run):
    flags = [*TRAIN, VALIDATE, "--callbacks=stop_early", "--feed=filtered"]
    run("early", "train", *flags).check()
    (log,) = run("early", "train", *flags, "--num_epochs=9").check().logs
    assert re.findall(r"Evaluation after step (\d+)", log) == ["15"]


def test_every_trainer_names_the_record_whose_label_is_out_of_range(run):
    failed = run("bad", "train", *TRAIN, "--training_data=../bad.csv", trainers=2)
    assert failed.codes == [1, 1]
    for log in failed.logs:
        assert "bad.csv, line 32: the model definition rejects this record" in log.splitlines()[-1]


@pytest.mark.parametrize(
    ("flag", "shown"),
    [
        ("--loss=misspelt", 'in misspelt\n    return predictions["logit"]'),
        ("--feed=cached", "Error: feed must not cache"),
        ("--optimizer=callbacks", "Error: optimizer() must return a Keras optimizer, not a list"),
    ],
)
def test_a_fault_in_the_file_is_shown_without_the_runners_frames(run, flag, shown):
    failed = run(flag.partition("=")[2], "train", *TRAIN, flag)
    assert failed.codes == [1]
    assert shown in failed.logs[0]
    assert "paddle_zoo/" not in failed.logs[0]
