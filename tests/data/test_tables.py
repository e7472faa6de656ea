from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rlx.core.errors import InputError
from rlx.data.feature_tables import read_features
from rlx.data.preferences import read_preferences


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=arrays(float, st.tuples(st.integers(3, 6), st.integers(2, 5)), elements=st.floats(-1e6, 1e6)),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("|", ".")]),
    named=st.booleans(),
    header=st.booleans(),
    title=st.sampled_from(["", "Features of run 3\n\n", "sep=;\n"]),
    blank=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_gives_the_same_features(rows, dialect, named, header, title, blank, newline, encoding):
    (separator, decimal), names = dialect, [f"été {row}" for row in range(len(rows))]
    frame = pd.DataFrame(rows, index=pd.Index(names, name=" Name")).add_prefix("F")
    lines = frame.to_csv(sep=separator, decimal=decimal, index=named, header=header).splitlines()
    if blank:
        lines[2:2] = ["", separator * (rows.shape[1] - 1)]
    Path("f.csv").write_text(title + "\n".join(lines) + "\n\n", encoding, newline=newline)
    found = read_features(Path("f.csv"))
    np.testing.assert_array_equal(found.rows, rows)
    assert found.names == (names if named else None)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1.5,2,3\n4,5,6.5\n",
        ",0,1,2\n0,1.5,2,3\n1,4,5,6.5\n",
        "# a b c\n1.5e+00 2.0e+00 3.0e+00\n4.0e+00 5.0e+00 6.5e+00\n",
        '"1,5",2,3\n4,5,"6,5"\n',
        'name,a,b,c,remarks\n"two\nlines",1.5,2,3,fine\nother,4,5,6.5,\n',
        "Title;;\n;;\na;b;c;\n1,5;2;3;\n4;5;6,5;\n",
    ],
)
def test_tables_as_pandas_numpy_and_spreadsheets_write_them(text):
    Path("f.csv").write_text(text)
    assert read_features(Path("f.csv")).rows.tolist() == [[1.5, 2, 3], [4, 5, 6.5]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,2\n3,NaN\n", "line 3, column b holds 'NaN'"),
        ("1,2,x\n3,4,5\n6,7,8\n", "line 1, column 3 holds 'x'"),
        ("a,b,c\n1,2,3\n4,5\n", "line 3, column c is empty"),
        ('a,b\n"1,234",2\n3,4\n', "holds '1,234'"),
        ("a;b\n1.234;2,5\n3;4\n", "holds '1.234'"),
        ("name,x\nsame,1\nsame,2\n", "2 rows named 'same'"),
        ("name,x\na,1\nb,2\nTotal,9\n", "row named 'Total'"),
        ("only words\n", "no rows of numbers"),
    ],
)
def test_what_cannot_be_read_for_sure_is_named(text, expected):
    Path("f.csv").write_text(text)
    with pytest.raises(InputError, match=expected):
        read_features(Path("f.csv"))


def test_preferences_by_name_or_row_in_any_layout():
    Path("p.csv").write_text("\ufeffMy answers\n\nNote;WORSE; Better \nok;NA;007\n;;\n;0;human\n")
    names = ["007", "NA", "other", "games/human.jsonl"]
    assert read_preferences(Path("p.csv"), names, numbered=3).tolist() == [[0, 1], [3, 0]]


def test_accents_match_however_they_are_encoded():
    Path("p.csv").write_text("better,worse\nME\u0301DIUM,slow\n")
    assert read_preferences(Path("p.csv"), ["slow", "m\u00e9dium"], numbered=2).tolist() == [[1, 0]]
