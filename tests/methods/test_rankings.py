"""No ranking is invented, `preferences` does one thing at each stage, and a judgement stays where it was made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import refusal, result, run, task_of

from rlx.data.load import load_demonstrations
from rlx.data.sources import BUNDLED
from rlx.store.tensors import load_state

TABLE = "name,x,y\nbad,1,0\nfair,2,1\ngood,3,3\nbest,5,4\n"
FAST = ("mcmc.ess=300", "mcmc.rhat=1.1")
KINDS = {
    "features": ("features=f.csv", "ranking=return"),
    "gridworld": ("env=gridworld", "env.size=3", "env.demonstrations=4"),
    "pendulum": ("env=pendulum", "demo_episodes=4", "steps=32"),
}


def pairs_of(folder):
    return load_state(Path(folder, "features/demonstrations.safetensors"))["pairs"].tolist()


@pytest.mark.parametrize("algo", ["brex", "trex"])
def test_episodes_without_returns_are_ranked_only_when_told(algo):
    obs = np.random.default_rng(0).uniform(-1, 1, (30, 3))
    np.savez("plain.npz", observations=obs, actions=obs[:, :1], timeouts=np.arange(30) % 10 == 9)
    keys = ("train", f"algo={algo}", "env=pendulum", "demos=plain.npz", "steps=0")
    assert "ranking=order" in refusal(*keys) and not Path("outputs").exists()
    assert pairs_of(result(*keys, "ranking=order")["run"]) == [[1, 0], [2, 0], [2, 1]]


def test_a_table_is_ranked_by_its_returns_or_when_told():
    Path("f.csv").write_text(TABLE)
    assert "ranking=order" in refusal("mcmc", "algo=brex", "features=f.csv") and not Path("outputs").exists()
    Path("r.csv").write_text("x,return,y\n1,9,0\n2,-1,1\n3,4,3\n")
    assert pairs_of(result("train", "algo=brex", "features=r.csv")["run"]) == [[0, 1], [0, 2], [2, 1]]
    assert pairs_of(result("train", "algo=brex", "features=r.csv", "ranking=order")["run"]) == [[1, 0], [2, 0], [2, 1]]


@pytest.mark.parametrize("kind", KINDS)
def test_preferences_replace_the_ranking_in_train_and_add_to_it_in_mcmc(kind):
    Path("f.csv").write_text("x,y,return\n1,0,1\n2,1,2\n3,3,3\n5,4,4\n")
    Path("p.csv").write_text("better,worse\n0,3\n")
    keys = ("algo=brex", *KINDS[kind], *FAST)
    assert pairs_of(result("train", *keys, "preferences=p.csv", "run=replaced")["run"]) == [[0, 3]]
    once = result("mcmc", *keys, "preferences=p.csv", "run=replaced")["evidence"]
    assert once == "1 pairs from 4 episodes ranked by p.csv"
    result("train", *keys, "run=added")
    added = result("mcmc", "run=added", *FAST, "preferences=p.csv")["evidence"]
    assert added == "6 pairs from 4 episodes ranked by return, and 1 preferences from p.csv"
    Path("p.csv").write_text("better,worse\n3,0\n")
    assert "p.csv has changed" in refusal("mcmc", "run=replaced", "preferences=p.csv")


def test_judging_a_policy_adds_to_a_tables_order_and_supersedes_the_old_bounds():
    Path("f.csv").write_text(TABLE)
    Path("odd.csv").write_text("name,x,y\nodd,9,-20\n")
    Path("p.csv").write_text("better,worse\nbad,odd\n")
    keys = ("algo=brex", "features=f.csv", "ranking=order", *FAST)
    result("mcmc", *keys)
    assert result("evaluate", *keys, "policy_features=odd.csv")["superseded"] is None
    newer = result("mcmc", *keys, "preferences=p.csv")
    assert newer["evidence"].startswith("6 pairs") and newer["evidence"].endswith("1 preferences from p.csv")
    assert newer["posterior"] in result("evaluate", *keys, "policy_features=odd.csv")["superseded"]
    assert "SUPERSEDED" in run("evaluate", *keys).out
    assert result("evaluate", *keys, "preferences=p.csv")["superseded"] is None
    page = Path(result("report")["page"]).read_text()
    assert page.count("seed 0 (superseded)</") == 3 and page.count("seed 0</") == 2


def test_a_judgement_stays_with_the_behaviour_that_was_judged():
    def evaluate(features):
        Path("policy.csv").write_text(f"name,x,y\nmine,{features}\n")
        result("evaluate", "run=a", "policy_features=policy.csv", f"posterior={plain}")

    Path("f.csv").write_text(TABLE)
    plain = result("mcmc", "algo=brex", "features=f.csv", "ranking=order", *FAST, "run=a")["posterior"]
    evaluate("9,-20")
    Path("p.csv").write_text("better,worse\nbad,mine\n")
    judged = result("mcmc", "run=a", *FAST, "preferences=p.csv")["posterior"]
    evaluate("8,8")
    shutil.copy("p.csv", "copy.csv")
    again = run("mcmc", "run=a", *FAST, "preferences=copy.csv", "json=true")
    assert json.loads(again.out)["posterior"] == judged
    Path("p.csv").write_text(f"better,worse\nbad,mine\n{again.err.split('name it ')[1].split('.')[0]},best\n")
    both = result("mcmc", "run=a", *FAST, "preferences=p.csv")["posterior"]
    Path("policy.csv").write_text("name,x,y\nold,9,-20\nnew,8,8\n")
    old, new = result("evaluate", "run=a", "policy_features=policy.csv", f"posterior={both}")["policies"]
    assert old["prob_beats_best_demo"] < 0.1 < 0.9 < new["prob_beats_best_demo"]


@pytest.mark.parametrize(
    "env", ["cartpole", "acrobot", "pendulum", "halfcheetah", "hopper", "walker2d", "swimmer", "ant", "transfer_ant"]
)
def test_each_control_preset_has_a_ranked_set_of_poorer_episodes(env):
    task = task_of(f"env={env}")
    ranked, skilled = (load_demonstrations(BUNDLED / f"{task.name}{kind}.npz", task) for kind in (".ranked", ""))
    assert len(set(ranked.returns)) >= 8 and ranked.returns.mean() < skilled.returns.mean() - 2 * skilled.returns.std()


def test_every_suspect_is_named_and_plotted_however_many_policies_there_are():
    from rlx.report import plots

    Path("f.csv").write_text(TABLE)
    Path("many.csv").write_text(
        "name,x,y\n" + "".join(f"p{i},{500 if i == 40 else 1},{500 * (i == 40)}\n" for i in range(80))
    )
    result("mcmc", "algo=brex", "features=f.csv", "ranking=order", *FAST, "run=a")
    assert "p40 is suspect" in run("evaluate", "run=a", "policy_features=many.csv").out
    rows = result("evaluate", "run=a", "policy_features=many.csv")["policies"]
    labels = [label.get_text() for label in plots.bounds(rows, 0.05).axes[0].get_yticklabels()]
    assert len(labels) == 80 and labels[40] == "p40 (suspect)"
