"""Logs with lists in cells, units, last observations in rows of their own, and many rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import task_of
from recordings import columns, frame, roll_out

from rlx.core.errors import InputError
from rlx.data import large_tables, tables
from rlx.data.load import load_demonstrations

CARTPOLE, FALLS = task_of("env=cartpole"), roll_out("CartPole-v1", 3)
FLAT = columns(FALLS)


@pytest.fixture(autouse=True, params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(tables, "LARGE_BYTES", 0)
        monkeypatch.setattr(large_tables, "PIECE_BYTES", 500)
    return request.param


def read(text, **options):
    Path("log.csv").write_text(text, newline="")
    return load_demonstrations(Path("log.csv"), CARTPOLE, threads=2, **options)


def check(text, **options):
    loaded = read(text, **options)
    assert loaded.episodes.lengths.tolist() == [18, 14, 12] and loaded.episodes.terminated.all()
    np.testing.assert_allclose(loaded.episodes.observations, FLAT["obs"], atol=1e-6)
    np.testing.assert_array_equal(loaded.episodes.actions, FLAT["action"])
    return loaded


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}, {"sep": "\t"}])
def test_regular_tables_need_no_second_parser(dialect, size, monkeypatch):
    table = frame(FALLS, "step", "done").assign(reward=0.1, note="a, b")
    table.insert(0, "episode", np.repeat(["007", "008", "010"], [18, 14, 12]))
    text = table.to_csv(index=False, **dialect)
    if size == "large":
        monkeypatch.delattr(pd, "read_csv")
    for each in (text, text.rstrip(), f"\ufeffA title\n\n{text}\n\n"):
        loaded = check(each)
        assert loaded.names == ("007", "008", "010") and (loaded.rewards == 0.1).all()


@pytest.mark.parametrize(("cell", "expected"), [("", "is empty"), ("oops", "holds 'oops'"), ("inf", "holds 'inf'")])
def test_a_bad_cell_is_named_by_its_line(cell, expected):
    table = frame(FALLS, "done").astype(object)
    table.loc[40, "obs_2"] = cell
    lines = table.to_csv(index=False).splitlines()
    with pytest.raises(InputError, match=f"line 43, column obs_2 {expected}"):
        read("\n".join([*lines[:9], "", *lines[9:]]))


@pytest.mark.parametrize("show", [str, repr, np.ndarray.tolist, list, lambda row: tuple(row.tolist())])
@pytest.mark.parametrize("separator", ",;")
def test_lists_in_cells(show, separator):
    table = pd.DataFrame(columns(FALLS, "done") | {"obs": [str(show(row)) for row in FLAT["obs"]]})
    check(table.assign(reward=0.5).to_csv(index=False, sep=separator))
    table.loc[3, "obs"] = "[1, 2, ..., 4]"
    with pytest.raises(InputError, match=r"line 5, column obs holds .* not a list of 4 numbers"):
        read(table.to_csv(index=False, sep=separator))


def test_an_accountants_negative_is_no_list():
    with pytest.raises(InputError, match=r"holds '\(0.1\)'"):
        read(frame(FALLS, "done").assign(reward="(0.1)").to_csv(index=False))


def test_units_under_the_header():
    header, rows = frame(FALLS, "episode").to_csv(index=False).split("\n", 1)
    for units in ("m,m/s,rad,rad/s,,", "[m],[m s^-1],(rad),1/s,-,-", "-,-,-,-,,-"):
        check(f"{header}\n{units}\n{rows}")
    with pytest.raises(InputError, match="line 2"):
        read(f"{header}\nn/a,n/a,n/a,n/a,n/a,n/a\n{rows}")


def test_columns_chosen_by_name():
    table = frame(FALLS, "done").set_axis(["x", "X speed", "angle", "spin", "action", "done"], axis=1).iloc[:, ::-1]
    check(table.assign(x2=0.5).to_csv(index=False), obs_keys=["x", "x_speed", "angle", "spin"])


def with_last_rows(flag_row):
    parts = []
    for number, each in enumerate(FALLS):
        part = pd.DataFrame(each["obs"]).add_prefix("obs_").assign(action=pd.Series(each["actions"]), episode=number)
        parts.append(part.assign(step=part.index, done=part.index == len(part) + flag_row, reward=part.action * 0 + 1))
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("marks", [["episode"], ["step"], ["done"], ["episode", "step", "done"]])
@pytest.mark.parametrize("flag_row", [-1, -2])
def test_a_row_with_no_action_holds_the_last_observation(marks, flag_row):
    table = with_last_rows(flag_row).drop(columns=list({"episode", "step", "done"} - set(marks)))
    loaded = check(table.to_csv(index=False))
    np.testing.assert_array_equal(loaded.episodes.final_observations, [each["obs"][-1] for each in FALLS])
    assert loaded.returns.tolist() == [18, 14, 12]
    assert read(table[:-1].to_csv(index=False)).episodes.final_observations is None
    table.loc[5, "action"] = None
    with pytest.raises(InputError, match="line 7, column action is empty"):
        read(table.to_csv(index=False))


def test_a_reward_with_no_action_is_not_dropped():
    with pytest.raises(InputError, match="line 20, has a reward but no action"):
        read(with_last_rows(-1).assign(reward=1).to_csv(index=False))
