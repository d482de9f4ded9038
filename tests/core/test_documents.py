import codecs
import itertools
import json
import subprocess

import orjson
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from paddle_core.documents import MAX_DEPTH, MAX_DOCUMENTS, MAX_NODES, MAX_TEXT, decode, read_json, read_yaml
from paddle_core.problems import InputError, Problem

HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\n"
JSON_HEAD = '{"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "sample"},'


@pytest.fixture(params=["libyaml", "pure"])
def either_parser(request, monkeypatch):
    if request.param == "pure":
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)


def values(text):
    return [document.value for document in read_yaml(text.encode())]


def refusal(read, text):
    with pytest.raises(InputError) as caught:
        read(text.encode())
    return caught.value.problems


def spelled(value):
    """Unlike ==, this tells 1 from 1.0 and from true."""
    return json.dumps(value, sort_keys=True, indent=1).splitlines()


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_text_is_the_same_whichever_editor_saved_it(mark, encoding):
    assert decode(mark + "a: 飞桨\r\nb: 2\r\n".encode(encoding)) == "a: 飞桨\nb: 2\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb: é".encode("latin-1"), r"2:4: .* not valid UTF-8 \(byte 0xe9\)"),
        ("a: 1".encode("utf-16")[:-1], "not valid UTF-16"),
        ("a: 1".encode("utf-16-le"), "no byte order mark"),
        ("a: 1".encode("utf-32"), "UTF-32"),
    ],
)
def test_another_encoding_is_refused_by_name(data, message):
    with pytest.raises(InputError, match=message):
        decode(data)


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[y, N, on, Off, yEs, 'y']", [[True, False, True, False, "yEs", "y"]]),
        ("[0777, 0o17, 0x1F, 0b1, 1_000, 089]", [[511, 15, 31, 1, 1000, 89]]),
        ("[1e3, 2.0, .5, 9223372036854775808]", [[1000, 2, 0.5, 2.0**63]]),
        ("- 1:30\n- 2017-01-01\n- !!str 1\n- !!int '1'", [["1:30", "2017-01-01", "1", 1]]),
        ("{1: a, on: b, 1.50: c}", [{"1": "a", "true": "b", "1.5": "c"}]),
        ("{a: 1, <<: {a: 2, b: 2}, b: 3}", [{"a": 2, "b": 3}]),
        ("", []),
        ("---\n# nothing\n---\na: 1\n--- # next\nnull\n---\n{}\n---", [{"a": 1}, {}]),
    ],
)
def test_yaml_becomes_plain_json_values(text, expected):
    assert spelled(values(text)) == spelled(expected)


def test_changing_an_aliased_value_leaves_its_anchor_alone():
    (value,) = values("a: &a {b: [1]}\nc: *a")
    value["c"]["b"].append(2)
    assert value["a"] == {"b": [1]}


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("a:\n\tb: 1", (2, 1), "use spaces"),
        ("飞桨: 飞桨\nb:\n\tc: 1", (3, 1), "use spaces"),
        ('a: "open\nb: 1\n', (1, 4), "never closed"),
        ("a: [1, 2\nb: 1\n", (1, 4), 'expected "," or "]"'),
        ("a: b: c", (1, 5), "in quotes"),
        ("a:\n    b: 1\n  c: 2", (3, 3), "indentation"),
        ("a: 1\nb\nc: 2", (2, 1), "add the colon"),
        ("a: @b", (1, 4), "in quotes"),
        ("a: \x1b[0m", (1, 4), r'"\u001b" is not allowed'),
        ("a: {{ name }}", (1, 5), "fill in or quote"),
        ("a: .inf", (1, 4), "not a number that JSON can hold"),
        ("a: *b", (1, 4), "no anchor"),
        ("a: &a 1\n---\nb: *a", (3, 4), "no anchor"),
        ("a: &a [*a]", (1, 8), "its own anchor"),
        ("a: &a {<<: *a}", (1, 12), "its own anchor"),
        ("a: 1\n...\nb: 2", (3, 1), '"---"'),
        ("--- a", (1, 5), "next line"),
        ("%YAML 1.1\n---\na: 1", (1, 1), "directives"),
        ('{"a": 1\n "b": 2}', (2, 2), "invalid JSON: expected a comma"),
        ('{"a": 1,\n "a": 2}', (2, 2), "duplicate key"),
    ],
)
def test_a_faulty_file_is_refused_with_a_place_and_advice(text, place, message):
    (problem,) = refusal(read_yaml, text)
    assert message in problem.message
    assert (problem.line, problem.column) == place


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("scalar", [r'"\ud800"', r'"\UFFFFFFFF"', r'"\U00110000"', "!%ff a", "!%ed%a0%80 a"])
def test_an_escape_that_names_no_character_is_refused(scalar):
    assert len(refusal(read_yaml, f"a: {scalar}")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a value"),
        ("a: 1", "expected a value"),
        ('{"a": 1,}', "trailing comma"),
        ('{"a": "b', "never closed"),
        ("{} {}", "one value only"),
        ("[NaN]", "not a JSON number"),
        ("-Infinity", "not a JSON number"),
        ("[1e999]", "too large"),
        pytest.param("9" * 10**6, "too large", id="a-million-digits"),
        (r'["\ud800"]', "half of a character"),
        (r'{"\udc00": 1}', "half of a character"),
    ],
)
def test_a_body_must_be_strict_json(text, message):
    (problem,) = refusal(read_json, text)
    assert message in problem.message


def test_json_numbers_are_int64_where_they_can_be_and_floats_otherwise():
    numbers = [2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 10**30, 2.0, 2.5]
    expected = [2**63 - 1, -(2**63), 2.0**63, -(2.0**63), 1e30, 2, 2.5]
    assert spelled(read_json(json.dumps(numbers).encode()).value) == spelled(expected)


def read_yaml_only(data):
    """A comment in front keeps JSON text away from the JSON reader."""
    return read_yaml(b"#\n" + data)[0]


either_syntax = pytest.mark.parametrize("read", [read_json, read_yaml_only])


@either_syntax
def test_every_clash_of_keys_is_reported_at_once(read):
    problems = refusal(read, r'{"a": 1, "a": 2, "b": [{"kind": 1, "Kind": 2, "\u212aind": 3}]}')
    assert [(problem.path, problem.message) for problem in problems] == [
        (("a",), "duplicate key; keep only one"),
        (("b", 0, "Kind"), 'differs from "kind" only in case; keep only one'),
        (("b", 0, "\N{KELVIN SIGN}ind"), 'differs from "kind" only in case; keep only one'),
    ]


@either_syntax
def test_a_flood_of_duplicates_makes_a_short_refusal(read):
    assert len(refusal(read, "{" + '"a": 1, ' * 1000 + '"a": 1}')) == 20


@either_syntax
@pytest.mark.parametrize("name", ["labels", "annotations", "nodeSelector", "nodeSelectors", "data"])
def test_case_tells_keys_apart_only_directly_inside_a_free_form_map(read, name):
    pair = {"app": "a", "App": "b"}
    assert read(json.dumps({name: pair}).encode()).value == {name: pair}
    assert refusal(read, json.dumps({name: {"x": pair}}))[0].path == (name, "x", "App")
    assert refusal(read, f'{{"{name}": {{"a": 1, "a": 2}}}}')[0].path == (name, "a")


@either_syntax
def test_case_tells_keys_apart_anywhere_under_managed_fields(read):
    value = {"fieldsV1": {"f:metadata": {"f:labels": {"f:app": {}, "f:App": {}}}}}
    assert read(json.dumps(value).encode()).value == value


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("labels: &a {image: a, Image: b}\nspec: *a", ("spec", "Image")),
        ("spec: {<<: {image: a}, Image: b}", ("spec", "Image")),
        ("spec: {<<: {a: 1, a: 2}}", ("spec", "a")),
        ("{yes: 1, 'true': 2}", ("true",)),
    ],
)
def test_aliases_merges_and_spellings_cannot_hide_a_clash(text, path):
    assert [problem.path for problem in refusal(read_yaml, text)] == [path]


@either_syntax
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a": ', "}")])
def test_nesting_stops_at_the_limit(read, opening, closing):
    deepest = opening * MAX_DEPTH + "1" + closing * MAX_DEPTH
    assert read(deepest.encode()).value == json.loads(deepest)
    for depth in (MAX_DEPTH + 1, 100_000):
        assert "levels deep" in refusal(read, opening * depth + "1" + closing * depth)[0].message


@either_syntax
@pytest.mark.heavy
def test_the_number_of_values_stops_at_the_limit(read):
    assert len(read(json.dumps([1] * (MAX_NODES - 1)).encode()).value) == MAX_NODES - 1
    for count in (MAX_NODES, 3 * MAX_NODES):
        assert "50,000 values" in refusal(read, json.dumps([1] * count))[0].message


def test_commas_inside_a_string_are_not_counted_as_values():
    value = ['",' * 2 * MAX_NODES]
    assert read_json(json.dumps(value).encode()).value == value


@pytest.mark.parametrize("document", ["---\na: 1\n", '{"a": 1}\n'])
def test_the_number_of_documents_stops_at_the_limit(document):
    assert len(values(document * MAX_DOCUMENTS)) == MAX_DOCUMENTS
    assert "200 documents" in refusal(read_yaml, document * (MAX_DOCUMENTS + 1))[0].message


def chain(link, length):
    """Anchors that each use the one before, which `link` calls `*`."""
    return "- &a0 {}\n" + "".join(f"- &a{i + 1} {link.replace('*', f'*a{i}')}\n" for i in range(length))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(chain("[*, *, *, *, *]", 20), "50,000 values", id="lists"),
        pytest.param(chain("{<<: [*, *, *, *, *]}", 20), "50,000 values", id="merges"),
        pytest.param(("---\n" + chain("[*, *]", 12)) * 10, "50,000 values", id="across-documents"),
        pytest.param(chain("[*]", 2000), "levels deep", id="deep-lists"),
        pytest.param(chain("{<<: *}", 2000), "levels deep", id="deep-merges"),
        pytest.param(f"- &a {'x' * 100_000}\n" + "- *a\n" * 11, "bytes", id="long-value"),
        pytest.param(f"- &a {'x' * 100_000}\n" + "- *a : 1\n" * 11, "bytes", id="long-key"),
    ],
)
def test_aliases_cannot_amplify_a_small_file(text, message):
    assert message in refusal(read_yaml, text)[0].message


def test_long_text_without_aliases_is_not_mistaken_for_amplification():
    assert values("a: " + "x" * 2 * MAX_TEXT) == [{"a": "x" * 2 * MAX_TEXT}]


@pytest.mark.parametrize(
    "text",
    [
        "a: 1\n---\nitems:\n- x\n- spec:\n    port: 1\n",
        '{"a": [1, {}, "]\\""]}\n\n{"items":\n [[],\n  {"spec": {\n    "port": 1}}]}',
    ],
    ids=["yaml", "json"],
)
def test_a_problem_is_placed_at_its_key_or_the_nearest_ancestor(text):
    document = read_yaml(text.encode())[1]
    item = ("items", 1)
    assert document.locate(Problem(("spec", "port"), "m"), item) == Problem(("spec", "port"), "m", 6, 5)
    assert document.locate(Problem(("absent", 0), "m"), item) == Problem(("absent", 0), "m", 5, 3)
    assert document.locate(Problem(("absent",), "m")) == Problem(("absent",), "m", 3, 1)


def test_a_merged_field_is_placed_where_it_is_written():
    (document,) = read_yaml(b"a: &a\n  port: 1\nb:\n  <<: *a\n")
    assert document.locate(Problem(("b", "port"), "m")) == Problem(("b", "port"), "m", 2, 3)


def test_a_problem_in_a_json_body_has_no_place():
    assert read_json(b'{"a": 1}').locate(Problem(("a",), "m")) == Problem(("a",), "m", 0, 0)


# The default profile in conftest.py seeds hypothesis.
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('ab1 "\\:{飞'), inner),
    max_leaves=15,
)
FRAGMENTS = [
    *"[]{},:-?#|>'\"\\\n\t\r aA1.~%!\x1b\x85\ufeff",
    *(": ", "- ", "\n  ", "&a ", "*a ", "<<: ", "\n---\n", "!!int ", "!!binary ", r"\ud800", "9" * 30, "NaN"),
]


@given(JSON_VALUES, st.sampled_from([None, "\t"]))
def test_json_is_read_back_unchanged_as_a_body_and_as_a_file(value, indent):
    data = json.dumps({"v": value}, indent=indent).encode()
    assert read_json(data).value == read_yaml(data)[0].value == {"v": value}


@given(st.binary() | st.lists(st.sampled_from(FRAGMENTS)).map(lambda parts: "".join(parts).encode()))
def test_any_input_gives_values_that_serialise_or_a_printable_refusal(data):
    for read in (read_yaml, lambda data: [read_json(data)]):
        try:
            found = [document.value for document in read(data)]
        except InputError as error:
            assert str(error).isascii() and str(error).isprintable()
        else:
            assert orjson.loads(orjson.dumps(found)) == found


def go_number(digits):
    """Go prints a float below 1e21 as bare digits, and reads them back as a float if they pass int64."""
    return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)


@pytest.fixture
def kubectl_reads(kubectl_binary, tmp_path):
    """The objects that kubectl finds in some text, or None if it refuses. No server is involved."""

    def read(text):
        file = tmp_path / "sample.yaml"
        file.write_bytes(text.encode())
        command = [kubectl_binary, "patch", "--local", "-f", file, "--type=merge", "-p={}", "-o=json"]
        environment = {"KUBECONFIG": "/dev/null", "HOME": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            assert "error parsing" in done.stderr
            return None
        return json.loads("[" + done.stdout.replace("\n}\n{", "\n},{") + "]", parse_int=go_number)

    return read


SCALARS = """
    y Y yes Yes YES yEs n N no NO on On ON oN off OFF true True TRUE tRUE false ~ null Null NULL nULL = <<
    0777 0o17 0O17 0x1F 0X1f -0x1F 0b101 -0b101 0b-1 0b2 1_000 089 1e3 1E+3 1e-3 2.0 -0.0 .5_0 .5_ ._5 1_0.5
    1:30 190:20:30.15 2017-01-01 2017-01-01T10:00:00Z 1e999 1e-999 1e20 1e21 1.2345678901234567e18 inf .iNf
    9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551616
    0xFFFFFFFFFFFFFFFF +0xFFFFFFFFFFFFFFFF 0x10000000000000000 07777777777777777777777 0x1p2 500m 4Gi ٤
"""
TAGGED = "!!str 1|!!int '0x10'|!!float 1|!!bool 'y'|!!null ''|!!binary aGk=|!!timestamp 2017-01-01|! 1|!own 1"


def test_scalars_mean_what_they_mean_to_kubectl(kubectl_reads):
    short = ("".join(letters) for n in (1, 2, 3, 4) for letters in itertools.product("018_.+-exob", repeat=n))
    written = [*SCALARS.split(), *TAGGED.split("|"), *(word for word in short if word != "-")]
    text = HEAD + "v:\n" + "".join(f"  {json.dumps(f'{i} {w}')}: {w}\n" for i, w in enumerate(written))
    assert spelled(values(text)) == spelled(kubectl_reads(text))


def test_keys_mean_what_they_mean_to_kubectl(kubectl_reads):
    keys = "y off 0x10 010 1_0 1.0 1.10 -0.0 1e5 1e6 1e-4 1e-5 3.14159265358979 3.4028235e38 2017-01-01 1:30"
    text = HEAD + "v:\n" + "".join(f"- {key}: 1\n" for key in keys.split())
    assert spelled(values(text)) == spelled(kubectl_reads(text))


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nv: {p: 0, <<: [*a, *b], r: 3}\nw: {<<: *a, <<: *b}",
        HEAD + "k: &k <<\nv: [{'<<': {a: 1}}, {!!merge <<: {a: 1}}, {*k : {a: 1}}]",
        HEAD + "a: &a 1\nb: *a\nc: &a [2]\nd: *a\ne: &e [&e 3, *e]\nf: *e",
        HEAD + "a: >\n  one\n  two\nb: |-\n  1\nc: |\n  no line break after this",
        (HEAD + "a: |\n  one\n  two\n").replace("\n", "\r\n"),
        f"---\n{HEAD}---\n# empty\n--- # comment\n{HEAD}...\n---#\n\ufeff{HEAD}---\n",
        JSON_HEAD
        + '\n\t"v": ["a\\/b", "\\ud83d\\ude00", 2.0, 1e3, 9223372036854775808]}'
        + JSON_HEAD
        + '"v":1}',
        JSON_HEAD + " v: [yes, NaN], } # not JSON after all",
        JSON_HEAD + '"v": 1}\n---\n' + HEAD,
    ],
    ids=["merges", "merge-keys", "anchors", "blocks", "crlf", "documents", "json", "flow", "json-then-yaml"],
)
def test_structure_means_what_it_means_to_kubectl(kubectl_reads, text):
    assert spelled(values(text)) == spelled(kubectl_reads(text))


@pytest.mark.parametrize(
    "line",
    [
        *("v: .inf", "v: -.Inf", "v: .NaN", "~: 1", "[a]: 1", "18446744073709551615: 1", "<<: 1", "--- {}"),
        *("v: !!int a", "v: !!int 1.0", "v: !!bool 1", "v: !!binary '?'", "v: !!timestamp a"),
        "a: &a [{b: 1}]\n<<: *a",
    ],
)
def test_what_kubectl_refuses_is_refused(kubectl_reads, line):
    assert kubectl_reads(HEAD + line) is None
    assert len(refusal(read_yaml, HEAD + line)) == 1
