import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from browser import chromium
from conftest import refusal, result, run, start
from PIL import Image

from rlx.report.clips import SIDE, TRACE_HEIGHT, read_clip

QUICK = ("algo=bc", "env=pendulum", "steps=50")
MARKUP = "<img src=x onerror=document.title='ran'> $x^$"
PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}


def test_seeds_fold_together_and_words_choose_runs():
    assert "has finished" in refusal("report")
    returns = [result("train", *QUICK, f"seed={seed}")["return_mean"] for seed in range(3)]
    result("train", *QUICK, "algo.lr=0.01")
    result("train", *QUICK, "run=outputs/again")
    Path(result("train", *QUICK, "seed=9")["run"], "result.json").unlink()
    reported = result("report")
    rows = {row["name"]: row for row in reported["settings"]}
    assert (
        sorted(row["seeds"] for row in rows.values()) == [1, 1, 3] and "seed_9 has not finished" in reported["notes"][0]
    )
    (folded,) = (row for row in rows.values() if row["seeds"] == 3)
    assert folded["return_low"] < folded["return_mean"] == pytest.approx(np.mean(returns))
    assert [row["seeds"] for row in result("report", "algo=bc,gail", "seed=1,2")["settings"]] == [2]
    assert "has those settings" in refusal("report", "env=hopper")
    assert "IQM" in run("report", "runs=[outputs/again]", "out=one.html").out and Path("one.csv").exists()
    Path("mine.csv").write_text("my data")
    assert "left alone" in refusal("report", "out=mine.html")
    assert not list(Path("outputs").glob("wandb"))


def test_the_page_stands_alone_and_names_stay_text():
    result("train", "algo=airl", "env=pendulum", "steps=3000", f"run={MARKUP}")
    result("train", "algo=brex", "env=pendulum", "steps=96", "run==1+1")
    result("mcmc", "run==1+1", "mcmc.ess=300")
    result("evaluate", "run==1+1", f"policies=[{MARKUP},noop]", "episodes=1")
    reported = result("report", "runs=[.]")
    with Path(reported["csv"]).open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == [MARKUP, "'=1+1"]
    with chromium() as browser:
        browser.get(Path(reported["page"]).resolve().as_uri())
        assert [cell.text for cell in browser.find_elements("css selector", "td small")] == [MARKUP, "=1+1"]
        titles = " ".join(each.text for each in browser.find_elements("css selector", "h2, h3"))
        assert all(
            part in titles for part in ("Pendulum", "Discriminator", "Pre-training", "Recon", "Posterior", "Bounds")
        )
        assert browser.execute_script(
            "return [...document.images].every(i => i.src.startsWith('data:') && i.naturalWidth > 300)"
        )
        assert browser.title == "rlx report"
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        assert browser.execute_script("return document.documentElement.scrollWidth") == PHONE["width"]
        for scheme, light in (("light", True), ("dark", False)):
            media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
            for part in ("table", "img"):
                shot = Image.open(io.BytesIO(browser.find_element("tag name", part).screenshot_as_png))
                assert (np.mean(shot.convert("L")) > 128) == light


@pytest.mark.parametrize(
    ("overrides", "frames"),
    [
        (["algo=trex", "env=pendulum", "env.horizon=30"], 30),
        (["algo=airl", "env=pointmaze_left"], 100),
        pytest.param(
            ["algo=airl", "env=breakout", "env.horizon=25", "demo_episodes=1", "rl.envs=1"], 25, marks=pytest.mark.slow
        ),
    ],
)
def test_clips_move_and_trace_the_reward(overrides, frames):
    result("train", *overrides, "steps=0", "run=a")
    clips = result("evaluate", "run=a", "video=true", "episodes=1", "policies=[random]")["videos"]
    images = np.array([np.asarray(each) for each in read_clip(Path(clips["random"]))], int)
    assert images.shape == (frames, SIDE + TRACE_HEIGHT, SIDE, 3)
    assert np.abs(images[-1, 20:SIDE] - images[0, 20:SIDE]).max() > 80
    assert images[0, SIDE + 20 :, 10:].min() < 180


def test_a_robot_is_drawn_or_the_message_says_what_to_install():
    overrides = ("evaluate", "env=hopper", "policies=[random]", "episodes=1", "video=true", "json=true")
    process = start(*overrides, env={"MUJOCO_GL": "disable"})
    assert "libosmesa6" in process.communicate()[1] and process.returncode == 2
    out, err = start(*overrides).communicate()
    if "libosmesa6" in err:
        pytest.skip("OSMesa is not installed")
    assert np.std(next(read_clip(Path(json.loads(out)["videos"]["random"])))) > 20
