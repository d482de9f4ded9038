import csv
import gzip
import io
import os
import random
from types import SimpleNamespace

import pytest

from paddle_zoo import file_dataset, file_formats
from paddle_zoo.custom_dataset import CustomDataset
from paddle_zoo.dataset import feed_records
from paddle_zoo.errors import RetryableError, ZooError
from paddle_zoo.file_dataset import FileDataset

CLEAN = 'age,city,score\n31,"Köln, DE",1.5\n45,"two\nlines",1234.25\n'
ROWS = [["31", "Köln, DE", "1.5"], ["45", "two\nlines", "1234.25"]]
# TensorFlow's TFRecordWriter wrote these bytes for the records b"one", b"" and b"three".
TFRECORD = bytes.fromhex(
    "0300000000000000b099490e6f6e6501405508000000000000000029039807d8ea82a2"
    "0500000000000000eab2043e74687265656023fb45"
)


@pytest.fixture
def open_data(tmp_path):
    def open_data(content=None, name="data.csv", **params):
        if content is not None:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return FileDataset(str(tmp_path / name), params, tmp_path / ".index")

    return open_data


def values(data):
    return [record.value for record in data.read(0, len(data))]


@pytest.mark.parametrize(
    ("content", "params"),
    [
        (CLEAN, {}),
        (CLEAN.rstrip(), {}),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "utf-8-sig"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        ('age,city,score\r31,"Köln, DE",1.5\r45,"two\nlines",1234.25\r', {}),
        ('\nage, city, score\n\n31, "Köln, DE", 1.5 \n,,\n45, "two\nlines", 1234.25\n\n', {}),
        ('age,city,score,,\n31,"Köln, DE",1.5,,\n45,"two\nlines",1234.25,,\n', {}),
        ('age;city;score\n31;Köln, DE;1,5\n45;"two\nlines";1.234,25\n', {}),
        ('sep=;\nage;city;score\n31;Köln, DE;1.5\n45;"two\nlines";1234.25\n', {}),
        ('age\tcity\tscore\n31\tKöln, DE\t1,5\n45\t"two\nlines"\t1234,25\n', {"decimal": ","}),
        ("Report,,\n\n" + CLEAN, {"skip_rows": 2}),
    ],
)
def test_a_csv_as_people_save_it_gives_the_clean_files_records(open_data, content, params):
    data = open_data(content, **params)
    assert (data.metadata.column_names, values(data)) == (["age", "city", "score"], ROWS)
    assert data.take([1])[0].value == ROWS[1]
    assert data.fingerprint == open_data(CLEAN, "clean.csv").fingerprint


@pytest.mark.parametrize(
    ("content", "params", "rows"),
    [
        ("1.5,a\n2,b\n", {}, [["1.5", "a"], ["2", "b"]]),
        ("1,5;2,5\n3,5;4,5\n", {}, [["1.5", "2.5"], ["3.5", "4.5"]]),
        ("1,5;2\n", {"decimal": "."}, [["1,5", "2"]]),
        ("3,a|b,\n4,c|d,\n", {}, [["3", "a|b"], ["4", "c|d"]]),
        ("3,\n" * 30 + "4,5\n", {}, [["3", ""]] * 30 + [["4", "5"]]),
        ("good,yes\nfine,yes\n", {"header": False}, [["good", "yes"], ["fine", "yes"]]),
    ],
)
def test_a_csv_without_a_header_keeps_its_first_row(open_data, content, params, rows):
    data = open_data(content, **params)
    assert (data.metadata.column_names, values(data)) == (None, rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN + "1,2\n", "a.csv, line 5: this row has 2 fields, and the first has 3"),
        ("a.csv", CLEAN + "1,2,3,4\n", "line 5: this row has 4 fields"),
        ("a.csv", CLEAN + '1,"2,3\n4,5,6\n', "line 5: check this row's quotes"),
        ("a.csv", CLEAN.encode("cp1252"), "line 2: this is not utf-8 text"),
        ("a.csv", CLEAN.encode("utf-16-le"), "line 1: this has a NUL byte"),
        ("a.csv", "Report,,\n" + CLEAN, "line 1: .* skip_rows=N"),
        ("a.csv", "label,2019\n1,2\n", "may be a header or a record"),
        ("a.csv", "0,1,2\n5,6,7\n", "may be a header or a record"),
        ("a.csv", "good,yes\nfine,yes\n", "may be a header or a record"),
        ("a.csv.gz", gzip.compress(b"1,2\n", mtime=0), "is a gzip file"),
        ("a.tfrecord", TFRECORD[:-1], "record 3 at byte 35: the file ends inside"),
        ("a.tfrecord", TFRECORD[:24], "record 2 at byte 19: the file ends inside"),
        ("a.tfrecord", TFRECORD[:19] + b"\1" + TFRECORD[20:], "record 2 at byte 19: the file is damaged"),
    ],
)
def test_a_bad_file_is_named_with_the_position(open_data, tmp_path, name, content, message):
    with pytest.raises(ZooError, match=message):
        open_data(content, name)
    assert not list((tmp_path / ".index").iterdir())


@pytest.mark.parametrize("params", [{"seperator": ";"}, {"sep": "ab"}, {"encoding": "hex"}, {"header": 2}])
def test_a_wrong_reader_parameter_is_refused(open_data, params):
    with pytest.raises(ZooError, match="--data_reader_params cannot have"):
        open_data(CLEAN, **params)


def test_a_line_past_the_limit_is_refused(open_data, monkeypatch):
    monkeypatch.setattr(file_formats, "MAX_RECORD_CHARACTERS", 10)
    with pytest.raises(ZooError, match="line 2: over 10 characters"):
        open_data("short\n" + "long" * 5, "a.txt")


def test_text_and_tfrecord_give_lines_and_bytes(open_data):
    lines = open_data("\ufeffone, two \r\n\r\nthree\u2028four", "a.txt").read(0, 9)
    assert [(line.value, line.position) for line in lines] == [
        ("one, two ", "line 1"),
        ("three\u2028four", "line 3"),
    ]
    data = open_data(TFRECORD, "train-00000-of-00001")
    assert (data.format, values(data)) == ("tfrecord", [b"one", b"", b"three"])


def test_any_records_can_be_read_in_any_order_across_files(open_data):
    rng, rows = random.Random(0), []
    for part, count in enumerate([40, 0, 1, 25]):
        text = io.StringIO()
        cells = ["".join(rng.choices('é𝄞,;\n"x', k=6)) for _ in range(count)]
        new = [[str(len(rows) + n), f"<{cell}>"] for n, cell in enumerate(cells)]
        csv.writer(text).writerows([["id", "text"], *new])
        open_data(text.getvalue(), f"parts/{part}.csv")
        rows += new
    open_data("not data", "parts/_SUCCESS")
    open_data("not data", "parts/.DS_Store")
    for origin in ("parts", "parts/*.csv", "**/?.csv"):
        data, wanted = open_data(name=origin), rng.choices(range(len(rows)), k=80)
        assert [record.value for record in data.take(wanted)] == [rows[n] for n in wanted]
        assert [n for shard in data.shards(16) for n in shard] == list(range(len(rows)))
    assert data.take([40])[0].place.endswith("parts/2.csv, line 2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("b.csv", "y,x\n1,2\n", "does not have the columns of"), ("notes.txt", "words", "notes.txt is text")],
)
def test_the_files_of_a_folder_must_be_alike(open_data, name, content, message):
    open_data("x,y\n1,2\n", "parts/a.csv")
    open_data(content, f"parts/{name}")
    with pytest.raises(ZooError, match=message):
        open_data(name="parts")


def test_a_pipe_in_a_folder_is_refused_and_not_waited_for(open_data, tmp_path):
    open_data(CLEAN, "parts/a.csv")
    os.mkfifo(tmp_path / "parts" / "b.csv")
    with pytest.raises(ZooError, match="not an ordinary file"):
        open_data(name="parts")


def test_a_second_process_does_not_scan_again(open_data, monkeypatch):
    open_data(CLEAN)
    monkeypatch.delattr(file_dataset, "_write_index")
    assert values(open_data()) == ROWS


def test_a_file_that_changes_is_noticed(open_data):
    before = open_data(CLEAN)
    assert open_data(CLEAN + "1,a,2\n").fingerprint != before.fingerprint
    with pytest.raises(RetryableError, match="changed while the job was reading it"):
        before.read(0, 1)


def test_the_record_that_feed_rejects_is_found(open_data):
    records = open_data("x\n1\n2\nthree\n4\n").read(0, 4)

    def parse(batch):
        return [int(record.value[0]) for record in batch]

    assert feed_records(parse, records[:2]) == [1, 2]
    for batch in (records, records[2:]):
        with pytest.raises(ZooError, match=r"data.csv, line 4: .* rejects this record: ValueError"):
            feed_records(parse, batch)
    with pytest.raises(ZooError, match="fails on every record"):
        feed_records(lambda batch: batch[0].value[5], records)
    with pytest.raises(ZeroDivisionError):
        feed_records(lambda batch: 1 / (len(batch) - 4), records)


@pytest.mark.parametrize("shards", [{"a": (10, 3), "b": (0, 2)}, [("a", 10, 3), ("c", 0, 0), ("b", 0, 2)]])
def test_a_reader_with_elasticdls_interface_is_read_by_range(shards):
    def read_records(task):
        return (f"{task.shard.name}{n}" for n in range(task.shard.start, task.shard.end))

    data = CustomDataset(SimpleNamespace(create_shards=lambda: shards, read_records=read_records))
    assert values(data) == ["a10", "a11", "a12", "b0", "b1"]
    assert [record.place for record in data.take([4, 1])] == ["b, record 1", "a, record 11"]


def test_a_reader_that_breaks_its_interface_is_told_how():
    short = SimpleNamespace(create_shards=lambda: {"a": (0, 3)}, read_records=lambda task: ["one"])
    with pytest.raises(ZooError, match="the 3 records from 0 to 2, and gave 1"):
        CustomDataset(short).read(0, 3)
    with pytest.raises(ZooError, match="create_shards must return"):
        CustomDataset(SimpleNamespace(create_shards=lambda: ["a"], read_records=list))
