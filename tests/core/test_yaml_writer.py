"""Whatever the one writer of YAML writes is read back the same."""

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from paddle_core import documents, yaml_writer

WORDS = ["y", "N", "on", "Null", "~", "<<", "=", ".inf", "-.Inf", ".NaN", "2017-01-01", "1:30", "0b-1", "---"]
TEXTS = st.text() | st.text("0123456789+-._eExXoOb: \n#") | st.sampled_from(WORDS)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8)


@pytest.mark.parametrize("ascii_only", [False, True])
@given(value=st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3))
@example(value={word: word for word in (*WORDS, "1e-3", "0o17", "1_000", "a\n", " a\n\n", "\x85")})
def test_kubernetes_and_pyyaml_read_back_what_was_written(value, ascii_only):
    text = yaml_writer.dump(value, ascii_only=ascii_only)
    assert documents.read_yaml(text.encode())[0].value == value
    assert yaml.safe_load(text) == value


def test_a_shared_value_is_written_out_each_time_with_no_anchor():
    shared = {"cpu": 1}
    assert yaml_writer.dump({"a": shared, "b": shared}) == "a:\n  cpu: 1\nb:\n  cpu: 1\n"
