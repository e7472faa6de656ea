import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import refusal, result, rows_of, run, start

from rlx.config.files import options_of
from rlx.config.job import compose

QUICK = ("algo=bc", "env=cartpole", "steps=50")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("trian", "Did you mean train?"),
        ("train algo=arl env=cartpole", "Did you mean airl? Choose from: airl, bc"),
        ("train algo=airl env=cheetah", "halfcheetah"),
        ("train algo=airl", "needs env=. Choose from: acrobot"),
        ("train env=cartpole", "needs algo="),
        ("train algo=airl env=cartpole algo.lrr=3", "Did you mean algo.lr?"),
        ("train algo=airl env=cartpole +algo.lrr=3", "Did you mean algo.lr?"),
        ("train algo=airl env=cartpole +typo=1", "unknown key 'typo'"),
        ("train algo=airl env=cartpole sed=1", "Did you mean seed?"),
        ("train algo=airl env=cartpole tuned=typo", "unknown tuned"),
        ("train algo=airl env=cartpole seed=abc", "seed has a wrong value"),
        ("train algo=airl env=cartpole steps=-5", "out of range"),
        ("train algo=airl env=cartpole rl.gamma=1.5", "above 0 and below 1"),
        ("train algo=airl env=cartpole rl.lr=nan", "out of range"),
        ("train algo=airl env=cartpole algo.reward=q", "g, f, logit"),
        ("train algo=airl env=cartpole seed=0,1", "add -m"),
        ("train algo=airl env=cartpole seed", "key=value"),
        ("train algo=airl env=cartpole seed=(", "cannot read"),
        ("train algo=airl env=cartpole --fast", "--fast"),
        ("train algo=airl env=cartpole -m --cfg job", "not allowed with"),
        ("train algo=airl env=cartpole --resolve", "go with --cfg"),
        ("train algo=airl env=cartpole -p algo", "go with --cfg"),
        ("train algo=airl env=cartpole device=cuda:7", "not available"),
        ("train algo=airl env=cartpole demo_episodes=500", "has only"),
        ("train algo=airl env=cartpole demos=nowhere.npz", "nowhere.npz does not exist"),
        ("train algo=gail env=cartpole rl=sac", "Use rl=ppo"),
        ("train algo=gail env=breakout rl=sac", "Use rl=ppo"),
        ("train algo=birl env=cartpole", "Use algo=brex"),
        ("train algo=brex env=cartpole demo_episodes=1", "only one episode"),
        ("train algo=gail env=gym", "needs env.id"),
        ("train algo=gail env=gym env.id=Nowhere-v0", "cannot be made"),
        ("train algo=gail env=gym env.id=MountainCar-v0", "Give demos=PATH"),
        ("train algo=brex env=atari env.game=boxing", "env.mask"),
        ("train algo=brex env=atari env.game=brakout", "Did you mean breakout?"),
        ("train -m algo=bc,birl env=cartpole", "Use algo=brex"),
        ("mcmc algo=gail env=cartpole", "birl, brex"),
        ("mcmc algo=brex env=breakout", "Make it with: rlx train algo=brex env=breakout"),
        ("evaluate algo=airl env=cartpole delta=0.1", "Make it with: rlx train algo=airl env=cartpole\n"),
        ("evaluate run=nowhere", "not a run folder"),
    ],
)
def test_mistakes_are_refused_before_any_work(overrides, expected):
    assert expected in refusal(*overrides.split())
    assert not list(Path().iterdir())


def test_every_preset_composes():
    for group in ("algo", "env", "pretrain"):
        for choice in options_of(group, None):
            assert compose("train", [f"{group}={choice}"]).values[group] == choice
    for tuned in options_of("tuned", None):
        overrides = [f"{key}={value}" for key, value in zip(("algo", "env"), tuned.split("_", 1), strict=True)]
        assert compose("train", overrides).values != compose("train", [*overrides, "~tuned"]).values


def test_help_names_the_commands_and_the_keys():
    assert all(command in run("--help").out for command in ("train", "mcmc", "evaluate", "demos"))
    assert "gradient_penalty" in run("train", "algo=airl", "--help").out
    assert yaml.safe_load(run("train", "seed=7", "--cfg", "job", "algo=bc").out)["seed"] == 7


def test_run_folder_and_the_next_command():
    ran = run("train", *QUICK, "algo.lr=0.01", "threads=1")
    folder = Path("outputs/cartpole/bc/algo.lr=0.01/seed_0")
    assert ran.out.startswith("True return") and str(folder) in ran.out
    assert {"config.yaml", "manifest.json", "result.json", "checkpoints"} <= {path.name for path in folder.iterdir()}
    assert all({"step", "seconds", "eval_return"} <= set(row) for row in rows_of(folder))
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format_version"] == 2 and "demos" in manifest["inputs"] and "torch" in manifest["versions"]
    evaluated = result(*shlex.split(ran.out.split("Next: rlx ")[1]))
    assert [row["name"] for row in evaluated["policies"]] == ["bc", "demonstrations", "noop", "random"]
    assert evaluated["policies"][1]["return_mean"] == 500


def test_names_leave_out_what_does_not_change_training():
    trained = result("train", *QUICK, "algo.lr=0.001", "delta=0.2", "device=cpu", "seed=3")
    assert trained["run"] == "outputs/cartpole/bc/default/seed_3"
    assert trained == json.loads(Path(trained["run"], "result.json").read_text())


def test_repeating_prints_the_result_and_more_steps_go_on():
    first = result("train", *QUICK, "run=a")
    assert result("train", *QUICK, "run=a") == first
    assert result("train", "run=a") == first
    assert result("train", "run=a", "steps=101")["steps"] == 125
    result("train", *QUICK, "steps=125", "run=b")
    assert Path("a/policy.safetensors").read_bytes() == Path("b/policy.safetensors").read_bytes()


def test_no_steps_at_all_is_a_run_too():
    overrides = ("train", "algo=gail", "env=cartpole", "run=a")
    assert result(*overrides, "steps=0")["steps"] == 0
    assert result(*overrides, "steps=1e3")["steps"] == 2048


def test_other_settings_and_other_files_are_never_overwritten():
    first = result("train", *QUICK, "run=a")
    assert "algo.lr=0.001 (now 0.5)" in refusal("train", *QUICK, "run=a", "algo.lr=0.5")
    assert "algo=bc (now gail)" in refusal("train", "algo=gail", "env=cartpole", "run=a")
    assert "env=cartpole" in refusal("evaluate", "env=pendulum", "run=a")
    assert json.loads(Path("a/result.json").read_text()) == first
    Path("config.yaml").write_text("mine")
    assert "config.yaml" in refusal("train", *QUICK, "run=.")


def test_awkward_paths_work_as_typed_and_runs_can_move():
    folder = "mes données (v2)/l'été, [1]"
    result("demos", "env=cartpole", f"out={folder}/démo 1.npz")
    result("train", *QUICK, f"demos={folder}/démo 1.npz", f"run={folder}/run")
    named = result("evaluate", "env=cartpole", f"policies=[{folder}/run,noop]")["policies"]
    assert [row["name"] for row in named] == [f"{folder}/run", "noop"]
    shutil.move(f"{folder}/run", "moved")
    shutil.rmtree(folder)
    assert result("evaluate", "run=moved")["policies"][0]["return_mean"] == named[0]["return_mean"]


def test_a_sweep_makes_a_run_per_job_and_later_stages_pair_up():
    assert run("train", "seed=0,1", "-m", *QUICK, "algo.lr=0.01,0.02").status == 0
    assert run("evaluate", "-m", "seed=0,1", *QUICK, "algo.lr=0.01,0.02", "episodes=2").status == 0
    assert len(list(Path("outputs/cartpole/bc").glob("algo.lr=0.0?/seed_?/evaluate/*/result.json"))) == 4


def test_users_own_config_files():
    Path("my/env").mkdir(parents=True)
    Path("my/env/corridor.yaml").write_text("id: toy_envs:Corridor-v0\n")
    trained = result("train", "--config-dir", "my", "algo=rl", "env=corridor", "steps=1")
    assert trained["run"] == "outputs/corridor/rl/default/seed_0"
    assert result("evaluate", f"run={trained['run']}")["policies"][1] == {
        "name": "noop",
        "return_mean": 40,
        "length_mean": 40,
        "episodes": 20,
    }
    assert run("train", "-m", "algo=rl", "env=corridor", "--config-dir=my", "steps=1", "seed=1,2").status == 0
    Path("my/env/typo.yaml").write_text("id: CartPole-v1\nhorzon: 5\n")
    assert "Did you mean env.horizon?" in refusal("train", "--config-dir", "my", "algo=rl", "env=typo")
    Path("my/env/cartpole.yaml").write_text("id: CartPole-v0\n")
    assert "hidden" in refusal("train", "--config-dir", "my", "algo=rl", "env=cartpole")


def test_each_job_is_one_offline_wandb_run_when_nobody_is_logged_in(tmp_path):
    nobody = {"WANDB_MODE": "", "WANDB_API_KEY": "", "HOME": str(tmp_path), "NETRC": str(tmp_path / "none")}
    prelude = "import os; [os.environ.pop(name) for name in ('WANDB_MODE', 'WANDB_API_KEY')]"
    process = start("train", "-m", *QUICK, "seed=0,1", prelude=prelude, env=nobody)
    assert process.wait() == 0, process.stderr.read()
    for folder in Path("outputs/cartpole/bc/default").iterdir():
        (file,) = folder.glob("wandb/offline-run-*/*.wandb")
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
        records = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "cartpole/bc/default" in records and "eval_return" in records and '"exit"' in records
    assert not Path("wandb").exists()


def test_a_wandb_failure_does_not_cost_the_result():
    ran = run("train", *QUICK, "wandb.mode=offline", "wandb.project=no/slashes")
    assert ran.status == 0 and "wandb did not finish cleanly" in ran.err and "True return" in ran.out


def test_numpy_is_not_loaded_before_its_threads_are_limited():
    process = start("--version", prelude="import sys, rlx.cli; assert 'numpy' not in sys.modules")
    assert process.wait() == 0, process.communicate()
