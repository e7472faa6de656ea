"""The folders in `fixtures/format_*` stand for users' stored runs. They are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, result

import rlx


def test_run_folders_of_format_1_open():
    shutil.copytree(TESTS / "fixtures/format_1", ".", dirs_exist_ok=True)
    assert rlx.load_policy("airl")(np.float32([0, 0, 0.1, 1])) == 1
    assert np.isfinite(rlx.load_reward("airl")(np.zeros(4), 0, np.zeros(4)))
    assert result("evaluate", "run=airl")["policies"][0]["return_mean"] > 40
    stored = json.loads(Path("airl/result.json").read_text())["steps"]
    assert result("train", "run=airl", f"steps={stored + 1}")["steps"] > stored
    assert result("train", "run=optimised", "steps=300")["steps"] > 300
    (stored,) = Path("trex").glob("evaluate/*/result.json")
    expected = json.loads(stored.read_text())["policies"][-1]["learned_return"]
    for cache in ("trex/evaluate", "trex/features/measured"):
        shutil.rmtree(cache)
    assert result("evaluate", "run=trex", "episodes=2")["policies"][-1]["learned_return"] == pytest.approx(
        expected, 1e-4
    )
    for name in ("brex", "birl"):
        (stored,) = Path(name).glob("evaluate/*/result.json")
        expected = json.loads(stored.read_text())["policies"]
        shutil.rmtree(stored.parent)
        for row, old in zip(result("evaluate", f"run={name}", "episodes=2")["policies"], expected, strict=True):
            assert (row["mean"], row["lower_bound"]) == pytest.approx((old["mean"], old["lower_bound"]), rel=1e-4)
        assert result("mcmc", f"run={name}", "mcmc.ess=300")["converged"]


@pytest.mark.parametrize("name", ["airl", "birl", "brex", "pixels", "prefs", "trex"])
def test_runs_of_format_2_measure_and_judge_policies_as_they_did(name):
    shutil.copytree(TESTS / "fixtures/format_2" / name, name)
    (stored,) = Path(name).glob("evaluate/*/result.json")
    expected = json.loads(stored.read_text())["policies"]
    for cache in [stored.parent, *Path(name).glob("features/measured")]:
        shutil.rmtree(cache)
    found = result("evaluate", f"run={name}", "episodes=2", *["policies=[random]"] * (name == "pixels"))["policies"]
    for row, old in zip(found, expected, strict=True):
        keys = sorted({"mean", "lower_bound", "learned_return"} & {*old})
        assert keys and [row[key] for key in keys] == pytest.approx([old[key] for key in keys], rel=1e-3, abs=1e-3)


def test_runs_of_format_2_go_on():
    shutil.copytree(TESTS / "fixtures/format_2", ".", dirs_exist_ok=True)
    for name in ("airl", "optimised", "prefs"):
        stored = json.loads(Path(name, "result.json").read_text())["steps"]
        assert result("train", f"run={name}", f"steps={stored + 1}")["steps"] > stored
    (posterior,) = Path("brex").glob("mcmc/*/posterior.npz")
    assert result("mcmc", "run=brex", "mcmc.chains=4", "mcmc.ess=100", "mcmc.rhat=1.2")["posterior"] == str(posterior)
