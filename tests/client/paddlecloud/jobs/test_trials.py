"""Grids and files become trials with their values as typed, or are refused with the cause."""

import json

import pytest

from paddle_core import manifests
from paddlecloud.errors import Error
from paddlecloud.jobs import batches, sweep_files, trials
from paddlecloud.jobs.drafts import Draft
from paddlecloud.progress import Reporter

CLEAN = [{"lr": "0.10", "n": "no"}, {"lr": "1e-3", "n": "a, é "}]


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return trials.combine(sweep_files.read(tmp_path / name), {})


def build(entry, planned, name="lr", reports=None):
    template = Draft.of({"metadata": {"name": name}, "spec": {"trainer": {"entrypoint": entry}}})
    reporter = Reporter(None if reports is None else reports.append)
    return [draft.manifest for draft in trials.build_drafts(template, name, planned, 4, reporter)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_gives_the_same_trials_however_it_was_saved(tmp_path, encoding, newline):
    for name, text in [
        ("a.csv", 'lr,n\n0.10,no\n1e-3,"a, é "'),
        ("a.CSV", 'sep=;\n;;\nlr;n;\n0.10;no;\n;;\n1e-3;"a, é ";\n\n'),
        ("a.tsv", '# my trials\n\tlr\tn\n\t0.10\tno\n\t1e-3\t"a, é "\n'),
        ("a.txt", '"lr", n \n0.10 , no \n 1e-3, "a, é "\n'),
        ("a.yaml", '---\n- lr: 0.10  # first\n  n: no\n- {lr: 1e-3, n: "a, é "}\n'),
        ("a.json", '[{"lr": 0.10, "n": "no"},\n\t{"lr": 1e-3, "n": "a, é "}]'),
        ("a", '# mine\n- &base {lr: 0.10, n: no}\n- {<<: *base, lr: 1e-3, n: "a, é "}'),
    ]:
        found = read(tmp_path, name, text.replace("\n", newline), encoding)
        assert [trial.parameters for trial in found] == CLEAN, name


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "", "holds no trial"),
        ("a.csv", "lr,seed\n", "holds no trial"),
        ("a.csv", "0.1,1\n0.2,2\n", ":1:1: .*first row must hold the parameters' names"),
        ("a.csv", "My trials\nlr,seed\n1,2\n", ':1:1: "My trials" is not a valid name'),
        ("a.csv", "lr,lr\n1,2\n", 'two columns are named "lr"'),
        ("a.csv", "lr,LR\n1,2\n", "would both set"),
        ("a.csv", "\nlr,seed\n\n1\n", ':4:1: this row ends before the column "seed"'),
        ("a.csv", "lr\n0,1\n", ":2:1: column 2 has a value but no name"),
        ("a.csv", "lr;seed\n0,1;1\n", "decimal comma; write 0.1"),
        ("a.csv", 'lr\n"1\n2\n', ":2:1: this row is not valid CSV"),
        ("a.csv", "lr\n1\nlr\n2\n", ":3:1: this row repeats the header"),
        ("a.csv", "lr,size\n1,32\n2,64\nTotal,96\n", ":4:1: this row looks like a total"),
        ("a.csv", ";lr;size\n;1;32\n;GRAND TOTAL:;32\n", ":3:1: this row looks like a total"),
        ("a.csv", "lr\n1\n2\n1\n", ":4: this trial repeats the one on line 2"),
        pytest.param("a.csv", "lr\n" + "1" * 4097, ":2: .*longer than 4,096", id="long"),
        pytest.param("a.csv", "lr\n" + "1\n" * 2001, "at most 2,000 trials", id="many"),
        ("a.yaml", "lr: [1, 2]", "this is not a list"),
        ("a.yaml", "- 1", "this item has no names"),
        ("a.yaml", "- {}", "1 to 64 parameters"),
        ("a.yaml", "- a: 1\n  lr:", ':2:1: "lr" has no value'),
        ("a.yaml", "- lr: [1, 2]", "holds several values"),
        ("a.yaml", "- {lr: 1", "a.yaml:1:3"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, name, text, words):
    with pytest.raises(Error, match=words):
        read(tmp_path, name, text)


def test_an_empty_cell_that_the_command_uses_must_be_quoted(tmp_path):
    planned = read(tmp_path, "a.csv", 'lr,note\n"",a\n1,\n')
    assert build("train {lr}", planned)[0]["spec"]["sweep"]["parameters"] == {"lr": "", "note": "a"}
    with pytest.raises(Error, match=r":3: the command has {note}, and this trial gives it no value"):
        build("train {note}", planned)


def test_total_is_a_value_in_quotes_or_after_another_value(tmp_path):
    planned = read(tmp_path, "a.csv", 'norm,loss\n"total",mean\nbatch,total\n')
    assert [list(trial.parameters.values()) for trial in planned] == [["total", "mean"], ["batch", "total"]]


def test_a_command_whose_braces_name_no_parameter_at_all_brings_a_warning():
    reports, planned = [], trials.combine(None, {"lr": [1]})
    for command in ("train {rate}", "train {lr} | awk {print}", "awk {print} $PADDLE_CLOUD_PARAM_LR"):
        build(command, planned, reports=reports)
    assert [report.message for report in reports] == [
        "{rate} names no parameter, so it is left as it is; the sweep has {lr}"
    ]


def test_a_grid_repeats_each_listed_trial():
    planned = trials.combine(trials.from_mappings([{"lr": 0.1}, {"lr": "1e-3"}]), {"seed": range(2)})
    jobs = build("train {lr}", planned)
    assert [job["metadata"]["name"] for job in jobs] == ["lr-1", "lr-2", "lr-3", "lr-4"]
    assert jobs[2]["spec"] == {
        "trainer": {"entrypoint": "train {lr}"},
        "sweep": {"name": "lr", "maxParallel": 4, "parameters": {"lr": "1e-3", "seed": "0"}},
    }


@pytest.mark.parametrize(
    ("listed", "grid", "words"),
    [
        (None, {}, "at least one trial"),
        ([], {"a": [1]}, "at least one trial"),
        (None, {"a": "123"}, "needs a list of values"),
        (None, {"a": []}, "has no values"),
        (None, {"a": [1, "1"]}, "has a value twice"),
        (None, {"a": [None]}, "not NoneType"),
        (None, {name: range(1000) for name in "abcd"}, "this one has 1,000,000,000,000"),
        (None, {"a": range(10**9)}, "at most 2,000 trials;"),
        ([{"a": 1}], {"a": [2]}, "in the list of trials too"),
        ([{"lr": 1}, {"a": 1}], {}, "has {lr}, and this trial gives it no value"),
        (None, {"LR": [1]}, 'the parameter is spelled "LR"'),
    ],
)
def test_trials_that_cannot_be_meant_are_refused(listed, grid, words):
    with pytest.raises(Error, match=words):
        build("train {lr}", trials.combine(listed and trials.from_mappings(listed), grid))


def test_a_name_must_leave_room_for_the_numbers():
    planned = trials.combine(None, {"a": range(10)})
    assert len(build("true", planned, "x" * 47)[-1]["metadata"]["name"]) == 50
    with pytest.raises(Error, match="at most 47 characters"):
        build("true", planned, "x" * 48)


def test_braces_that_nearly_name_a_parameter_bring_a_warning():
    reports = []
    build("awk {print} {sed} ${seed}", trials.combine(None, {"seed": [1]}), reports=reports)
    assert [report.message for report in reports] == [
        '{sed} names no parameter, so it is left as it is; did you mean "seed"?'
    ]


@pytest.mark.parametrize(("count", "job"), [(401, {}), (9, {"a": "x" * 250_000}), (3, {"a": [0] * 17_000})])
def test_every_batch_is_one_that_the_proxy_reads(count, job):
    rows = [json.dumps(job)] * count
    bodies = [f'{{"kind":"List","items":[{",".join(rows[part])}]}}'.encode() for part in batches.split(rows)]
    assert max(map(len, bodies)) <= 2**20
    assert sum(len(manifests.read(body)) for body in bodies) == count
