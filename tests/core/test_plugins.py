"""Plug-ins from outside the package, written as the manual shows them."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, refusal, result, rows_of, run, start

import rlx
from rlx.core import plugins
from rlx.store.tensors import load_state

METHOD, PARTS = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/plugins.md").read_text(), re.DOTALL)
WRAPPERS = """
import gymnasium as gym
def scale(env, by=1):
    return gym.wrappers.TransformReward(env, lambda reward: by * reward)
def balance(obs):
    return int(obs[2] + 0.5 * obs[3] > 0)
def nonsense(obs):
    return 7
"""


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Gives a function that leaves the process as one that has seen no plug-in."""

    def clear():
        for name in ("lsgail", "parts", "mine"):
            sys.modules.pop(name, None)
            plugins._imported.discard(name)
            for registered in plugins.REGISTERED.values():
                for key in [key for key, plugin in registered.items() if plugin.__module__ == name]:
                    del registered[key]
        plugins.import_installed.cache_clear()

    monkeypatch.setattr(sys, "path", sys.path[:])
    yield clear
    clear()


def test_an_installed_method_trains_resumes_sweeps_and_is_evaluated(forget):
    assert len(METHOD.splitlines()) <= 40
    info = Path("site/lsgail-1.0.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lsgail\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rlx.plugins]\nlsgail = lsgail\n")
    Path("site/lsgail.py").write_text(METHOD)
    sys.path.append(site := str(Path("site").resolve()))
    forget()
    keys = ("algo=lsgail", "env=cartpole")
    result("train", *keys, "steps=1024")
    trained = result("train", *keys, "steps=20000")
    assert trained["run"] == "outputs/cartpole/lsgail/default/seed_0" and trained["normalized_score"] > 0.5
    Path("my/tuned").mkdir(parents=True)
    Path("my/tuned/gail_cartpole.yaml").write_text("# @package _global_\nrl: {gamma: 0.5}")
    assert "gamma: 0.5" in run("train", *keys, "--config-dir", "my", "--cfg", "job").out
    assert result("evaluate", f"run={trained['run']}", "episodes=2")["policies"][0]["name"] == "lsgail"
    assert "algo.margin=-1.0 is out of range" in refusal("train", *keys, "algo.margin=-1")
    assert "algo.margin=1.0  the target of a demonstrated step" in run("train", *keys, "--help").out
    sweep = ("-m", *keys, "algo.margin=2,30", "steps=1", "hydra/launcher=joblib")
    process = start("train", *sweep, paths=[site])
    assert process.communicate()[0].count("True return") == 2
    small, large = (rows_of(f"outputs/cartpole/lsgail/algo.margin={each}.0/seed_0")[0] for each in (2, 30))
    assert large["discriminator/loss"] > 100 * small["discriminator/loss"]

    sys.path.remove(site)
    forget()
    Path("lsgail.py").write_text(METHOD)
    assert "needs the plug-in lsgail" in refusal("evaluate", f"run={trained['run']}")
    assert "lsgail" not in sys.modules
    assert result("train", f"run={trained['run']}", "plugins=lsgail") == trained
    forget()
    Path("lsgail.py").write_text(METHOD.replace("square()", "abs()"))
    assert "a plug-in's code has changed" in refusal("train", f"run={trained['run']}", "plugins=[lsgail]")


@pytest.mark.parametrize("optimizer", ["ppo", "sac"])
def test_networks_for_the_policy_and_the_reward(forget, optimizer):
    Path("parts.py").write_text(PARTS)
    keys = ("train", "plugins=parts", "algo=airl", "env=pendulum", f"rl={optimizer}", "steps=1", "run=a")
    assert "Did you mean normed.width?" in refusal(*keys, "rl.network=normed(wdth=5)")
    assert "normed.width=0 is out of range" in refusal(*keys, "algo.network=normed(width=0)")
    result(
        *keys, "rl.network=normed(width=5)", "algo.network=normed(width=7)", *["rl.warm_up=0"] * (optimizer == "sac")
    )
    assert load_state(Path("a/policy.safetensors"))["weights"]["head.0.weight"].shape[1] == 5
    assert load_state(Path("a/discriminator.safetensors"))["g.head.0.weight"].shape[1] == 7 + 1
    forget()
    with pytest.raises(rlx.InputError, match="needs the plug-in parts"):
        rlx.load_policy("a")
    obs = np.ones((2, 3))
    assert rlx.load_reward("a", plugins=["parts"])(obs, rlx.load_policy("a")(obs), obs).shape == (2,)


def test_a_loss_shapes_the_features():
    Path("parts.py").write_text(PARTS)
    keys = (
        "train",
        "plugins=parts",
        "algo=brex",
        "env=pendulum",
        "steps=256",
        "pretrain.lr=0.003",
        "algo.network=normed",
    )
    rewarded, penalised = (
        rows_of(result(*keys, f"pretrain.losses=[slowness(weight={weight})]")["run"])[-1]["pretrain/slowness"] / weight
        for weight in (-1000, 1000)
    )
    assert penalised < rewarded / 2


def test_wrappers_apply_in_order_and_a_run_folder_does_not_import_them(forget):
    Path("mine.py").write_text(WRAPPERS)
    clip = "gymnasium.wrappers:ClipReward(min_reward=0, max_reward=2)"
    for wrappers, each_step in ((f"[mine:scale(by=3),{clip}]", 2), (f"[{clip},mine:scale(by=3)]", 3)):
        (row,) = result("evaluate", "env=cartpole", f"env.wrappers={wrappers}", "policies=[noop]")["policies"]
        assert row["return_mean"] == pytest.approx(each_step * row["length_mean"])
    stacked = [{"gymnasium.wrappers:FrameStackObservation": {"stack_size": 2}}, "mine:scale"]
    rlx.train(algo="rl", env="hopper", steps=0, run="a", **{"env.wrappers": stacked})
    forget()
    assert "needs the plug-in mine" in refusal("evaluate", "run=a") and "mine" not in sys.modules
    assert rlx.load_policy("a", plugins=["mine"])(np.zeros((2, 11))).shape == (3,)
    manifest = Path("a/manifest.json")
    manifest.write_text(manifest.read_text().replace("mine:scale", "shutil:rmtree"))
    assert "needs the module shutil" in refusal("evaluate", "run=a")
    assert "does not fit" in refusal("train", "algo=rl", "env=cartpole", "env.wrappers=mine:scale(size=1)")
    assert "bundles no demonstrations" in refusal("train", "algo=bc", "env=cartpole", "env.wrappers=mine:scale")


def test_a_scripted_controller_is_recorded_and_judged(forget):
    Path("mine.py").write_text(WRAPPERS)
    assert result("demos", "env=cartpole", "policy=mine:balance", "episodes=2", "out=a.npz")["return_mean"] == 500
    judge = ("evaluate", "env=cartpole", "policies=[mine:balance]", "episodes=2")
    assert result(*judge)["policies"][0]["return_mean"] == 500
    assert "returned 7, which is not an action" in refusal("evaluate", "env=cartpole", "policies=[mine:nonsense]")
    assert "has no 'typo'" in refusal("evaluate", "env=cartpole", "policies=[mine:typo]")
    forget()
    Path("mine.py").write_text(WRAPPERS.replace("> 0)", "< 0.0)"))
    assert result(*judge)["policies"][0]["return_mean"] < 15


def test_methods_are_named_only_in_their_own_layer():
    package = TESTS.parent / "rlx"
    outside = [path for path in package.rglob("*.py") if package / "methods" not in path.parents]
    names = re.compile(r"\b(gail|airl|birl|brex|[td]-?rex|bc)\b", re.IGNORECASE)
    assert len([name for path in outside for name in names.findall(path.read_text())]) <= 3
