"""Row numbers, identifiers, returns and totals are never data."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import FAULTS

from rlx.core.errors import InputError
from rlx.core.text import read_text
from rlx.data.feature_tables import read_features, read_matching_features
from rlx.data.load import load_demonstrations
from rlx.data.preferences import read_preferences
from rlx.data.write import write_flat

CLEAN = pd.read_csv(FAULTS / "clean.csv", index_col="episode")
FEATURES = ["speed", "coins", "crashes"]
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def written(text):
    Path("f.csv").write_text(text, "utf-8")
    return Path("f.csv")


def test_files_that_were_misread(caplog):
    caplog.set_level(logging.INFO)
    indexed = read_features(FAULTS / "indexed.csv")
    np.testing.assert_array_equal(indexed.rows, CLEAN)
    assert (indexed.columns, indexed.names[0], indexed.returns) == (FEATURES, "1", None)
    assert "features: speed, coins, crashes; names: episode; not used: 1." in caplog.text
    policies = read_matching_features(FAULTS / "pol_indexed.csv", 3, FEATURES)
    assert policies.rows.tolist() == [[3, 0, -4], [0, 0, 0], [-3, 0, 4]]
    identified, averaged = read_features(FAULTS / "episode_id.csv"), read_features(FAULTS / "avg.csv")
    assert identified.rows.shape == (6, 3) and "left out line 8" in caplog.text
    np.testing.assert_allclose(averaged.rows, identified.rows)
    assert read_features(FAULTS / "names_utf8.csv").names[-1] == "ε-greedy"
    with pytest.raises(InputError, match="line 2, column b holds 'NA'"):
        read_features(FAULTS / "firstrowNA.csv")
    with pytest.raises(InputError, match="line 1, could be a header or an episode"):
        read_features(FAULTS / "counts_pandas.csv")


BOOKKEEPING = {
    "Unnamed: 0": range(10),
    "index": range(19, 9, -1),
    "Episode No.": range(3, 33, 3),
    "run_id": [7] * 5 + [8] * 5,
    "seed": [42] * 10,
    "Rank": range(10, 0, -1),
    "Total": CLEAN.sum(axis=1).tolist(),
    "date": ["05.01.2024"] * 10,
    "algorithm": ["ppo2", "sac"] * 5,
}


@in_one_folder
@given(
    extras=st.lists(st.tuples(st.sampled_from(list(BOOKKEEPING)), st.integers(0, 3)), unique_by=lambda each: each[0]),
    returns=st.sampled_from([None, "return", "Episode Return", "total_reward", "true_return", "Score", "Return (pts)"]),
    summaries=st.lists(st.sampled_from(["sum", "mean", "std"]), unique=True),
    index=st.booleans(),
    separator=st.sampled_from(",;\t"),
)
def test_bookkeeping_changes_no_feature(extras, returns, summaries, index, separator):
    table = CLEAN.reset_index(drop=True)
    for name, place in extras:
        table.insert(place, name, BOOKKEEPING[name])
    if returns:
        table[returns] = np.arange(10) ** 2 - 4.5
    if index:
        table = pd.concat([table, *(table[FEATURES].agg([each]).round(2) for each in summaries)])
    path = written(table.to_csv(index=index, sep=separator))
    found = read_features(path)
    assert found.columns == FEATURES
    np.testing.assert_array_equal(found.rows, CLEAN)
    np.testing.assert_equal(found.returns, np.arange(10) ** 2 - 4.5 if returns else None)
    np.testing.assert_array_equal(read_matching_features(path, 3, FEATURES[::-1]).rows, CLEAN[FEATURES[::-1]])


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5,2\n1,4,5\n2,0,7\n",
        '"a" "b"\n"1" 1.5 2\n"2" 4 5\n"3" 0 7\n',
        "0,1,return\n1.5,2,9\n4,5,8\n0,7,7\n",
        "episode,1,2\n1,1.5,2\n2,4,5\n3,0,7\n",
        "Features, by episode, run 3\n\n,0,1\n0,1.5,2\n1,4,5\n2,0,7\n",
        "name,a,b\nbad,1.5,2\naverage,4,5\ngood,0,7\n",
        "name,a,b\nbad,1.5,2\ngood,4,5\naverage,0,7\n",
        "name,a,b\nx,1.5,2\ny,4,5\nz,0,7\n,5.5,14\n",
        "name,flight,reward_ctrl\nx,1.5,2\nname,flight,reward_ctrl\ny,4,5\nz,0,7\nTOTAL:,5.5,\n",
    ],
)
def test_tables_with_one_sensible_reading(text):
    assert read_features(written(text)).rows.tolist() == [[1.5, 2], [4, 5], [0, 7]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k,a\n1,5\n2,3\n3,8\n4,1\n5,2\n", "name it 'episode' or 'feature_k'"),
        ("a,score,return\n1,5,1\n2,3,2\n", "the return could be column return or score"),
        ("name,a,b,c\nx,1.5,,\ny,2,3,4\nz,3,4,5\n", "line 2, column b is empty"),
        ("name,a,b,c\nx,,,\ny,2,3,4\nz,3,4,5\n", "line 2, column a is empty"),
        ("name,a,b,c\nx,bad,bad,bad\ny,2,3,4\nz,3,4,5\n", "line 2, could be a second header"),
        ("1.5,,\n2,3,4\n3,4,5\n", "line 1, column 2 is empty"),
        ("a,b\n1,12%\n2,15%\n", "line 2, column b holds '12%'"),
        ("name,a,b\nx,1.5,2\ny,4,5\nz,0,7\nSumme,5.5,14\n", "line 5, is the sum or the mean"),
    ],
)
def test_what_could_be_either_is_asked_about(text, expected):
    with pytest.raises(InputError, match=expected):
        read_features(written(text))


def test_the_columns_used_are_told_briefly(caplog):
    caplog.set_level(logging.INFO)
    read_features(written(pd.DataFrame(np.eye(2, 2000)).add_prefix("f").to_csv(index=False)))
    assert "f0, f1" in caplog.text and "f1999 (2,000 in all)" in caplog.text and len(caplog.messages[0]) < 100


def test_a_files_own_episode_numbers_win_over_row_numbers():
    write_flat(Path("log1.npz"), logged := load_demonstrations(FAULTS / "log1.csv", None))
    converted = load_demonstrations(Path("log1.npz"), None)
    for names in (read_features(FAULTS / "clean.csv").names, logged.names, converted.names):
        assert read_preferences(FAULTS / "p1.csv", names, len(names)).tolist() == [[2, 1], [2, 0], [1, 0]]
    for names, cells, expected in (
        (["1", "2", "5"], "0,1", "'0' is neither one of the episodes' numbers"),
        (["1#1", "2#1", "1#2"], "2,1", "'1' could be 1#1 or 1#2"),
        (["ep_1", "ep_2", "ep_3"], "2,1", "'2' could be ep_2 or ep_3"),
    ):
        with pytest.raises(InputError, match=expected):
            read_preferences(written(f"better,worse\n{cells}\n"), names, 3)
    for cells in ("3,1", "2,0"):
        assert read_preferences(written(f"better,worse\n{cells}\n"), ["ep_1", "ep_2", "ep_3"], 3).tolist() == [[2, 0]]


@in_one_folder
@given(
    numbers=st.lists(st.integers(0, 12), min_size=3, max_size=3, unique=True),
    form=st.sampled_from(["d", "02d", ".1f", "e"]),
)
def test_renumbering_changes_no_preference(numbers, form):
    names = read_features(written("episode,a\n" + "".join(f"{each},0.5\n" for each in numbers))).names
    path = written(f"better,worse\n{numbers[2]:{form}},{numbers[0]:{form}}\nnoop,{numbers[1]}\n")
    assert read_preferences(path, [*names, "noop"], 3).tolist() == [[2, 0], [3, 1]]


@settings(in_one_folder, max_examples=150)
@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), min_size=1),
    head=st.sampled_from(["", "name,a\n", "# coding: cp1252\n"]),
)
def test_valid_utf8_is_always_utf8(text, head):
    Path("f.csv").write_bytes((head + text).encode())
    assert read_text(Path("f.csv")) == head + text
