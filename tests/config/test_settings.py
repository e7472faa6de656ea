"""A setting is applied or refused, never dropped."""

from pathlib import Path

import pytest
from conftest import refusal, result, run

from rlx.config.job import compose


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("train algo=bc env=cartpole", "rl.lr=0.5"),
        ("train algo=bc env=pendulum", "rl=sac"),
        ("train algo=gail env=cartpole", "pretrain.vae=1"),
        ("train algo=gail env=cartpole", "preferences=p.csv"),
        ("train algo=airl env=cartpole", "algo.sparsity=0.1"),
        ("train algo=trex env=cartpole", "pretrain.vae=1"),
        ("train algo=drex env=cartpole", "ranking=order"),
        ("train algo=brex env=cartpole", "init=model.zip"),
        ("mcmc algo=brex env=gridworld", "algo.features=8"),
        ("mcmc algo=brex features=f.csv", "algo.gamma=0.9"),
        ("mcmc algo=birl env=gridworld", "mcmc.walk_step=0.1"),
        ("mcmc algo=birl env=gridworld", "algo.prior_scale=3"),
        ("evaluate env=cartpole policies=[noop]", "reward=run"),
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(command, key):
    assert f"{key.partition('=')[0]}= would have no effect" in refusal(*command.split(), key)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("env", ["pointmaze_left", "transfer_ant"])
@pytest.mark.parametrize("optimizer", ["ppo", "sac"])
def test_the_transfer_presets_are_state_only_under_either_optimiser(env, optimizer):
    assert compose("train", ["algo=airl", f"env={env}", f"rl={optimizer}"]).values["algo.state_only"]


@pytest.mark.parametrize(("suffix", "encoding"), [("yml", "utf-8"), ("yaml", "utf-8-sig"), ("YAML", "cp1252")])
def test_a_users_files_are_read_however_they_were_saved(suffix, encoding):
    for name, text in {
        "env/swing": "id: Pendulum-v1 # réglé à la main\n",
        "tuned/gail_swing": "# @package _global_\n# très près\nrl: {gamma: 0.5}\nalgo: {updates: 9}\n",
    }.items():
        Path(f"my/{name}").parent.mkdir(parents=True)
        Path(f"my/{name}.{suffix}").write_text(text, encoding)
    for optimizer in ("ppo", "sac"):
        values = compose("train", ["algo=gail", "env=swing", f"rl={optimizer}"], Path("my")).values
        assert (values["env.id"], values["rl.gamma"], values["algo.updates"]) == ("Pendulum-v1", 0.5, 9)
    assert "gamma: 0.5" in run("train", "--config-dir", "my", "algo=gail", "env=swing", "--cfg", "job").out


def test_a_reward_that_reads_actions_is_refused_under_other_dynamics():
    result("train", "algo=airl", "env=pendulum", "steps=0", "run=airl")
    keys = ("train", "algo=rl", "env=pendulum", "reward=airl", "steps=0")
    assert "algo.state_only=true" in refusal(*keys, "env.kwargs.g=3")
    assert "learned_return" in result(*keys, "env.kwargs.g=3", "algo.any_dynamics=true")
    assert "learned_return" in result(*keys, "env.horizon=50")


def test_a_sweep_over_a_glob():
    assert run("evaluate", "-m", "env=glob(*o*e,exclude=b*)", "policies=[noop]").status == 0
    assert [path.parent.name for path in Path("outputs").glob("*/policies")] == ["cartpole"]
    assert "matches nothing" in refusal("train", "-m", "algo=bc", "env=glob(z*)")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [("env=gym env.id=ALE/Breakout-v5", "env=atari env.game=breakout"), ("env=atari env.game=joust", "cannot run it")],
)
def test_atari_mistakes_are_explained(keys, expected):
    assert expected in refusal("train", "algo=rl", *keys.split())
