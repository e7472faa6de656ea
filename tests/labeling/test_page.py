import json
import re
import shutil
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from browser import chromium
from conftest import result, start, task_of
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from rlx.core.episodes import Episodes
from rlx.core.errors import InputError
from rlx.data.questions import Progress, Question
from rlx.data.record import Footage, record, recording_seed
from rlx.envs.rollouts import RandomPolicy
from rlx.labeling.browser import serving
from rlx.labeling.studio import Studio
from rlx.report.clips import Look, frames, read_clip

MARKUP = "<img src=x onerror=document.title='ran'>"
GRID = ("algo=brex", "env=gridworld", "env.size=3", "env.demonstrations=4")


def film(task):
    return Footage(record([RandomPolicy(task.action_space)], task, 1, 0, sample=True).episodes, recording_seed(0))


def still(values, steps, terminated=False):
    obs = np.tile(np.float32(values), (steps, 1))
    return Footage(Episodes(obs, None, np.array([0, steps]), np.array([terminated]), None))


def drawn(task, left, right):
    with closing(Studio(task)) as studio:
        clips = studio.pair(Question("", left, right))
        return [np.array([*map(np.asarray, read_clip(clip.path))], int) for clip in clips], clips, studio.note


@dataclass
class ListDesk:
    waiting: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    policy: Footage | None = None
    done: bool = False
    refusal: str = ""

    def questions(self):
        return self.waiting[len(self.answers) :]

    def answer(self, id, choice):
        if self.refusal:
            raise InputError(self.refusal)
        self.answers.append((id, choice))
        return True

    def undo(self):
        return bool(self.answers and self.answers.pop())

    def finish(self):
        self.done = True

    def progress(self):
        return Progress(len(self.answers), 10, self.done, self.policy, MARKUP)


class Tab:
    def __init__(self, browser, address):
        self.browser = browser
        browser.get(address)

    def until(self, script):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.browser.execute_script(f"return {script}"))

    def shows(self, text):
        self.until(f"document.body.innerText.includes({json.dumps(text)})")

    def ready(self, text):
        self.shows(text)
        self.until("!document.querySelector('[value=left]').disabled")

    def click(self, selector):
        self.browser.find_element("css selector", selector).click()

    def press(self, key):
        ActionChains(self.browser).send_keys(key).perform()


def test_a_replayed_clip_begins_at_its_start():
    task = replace(task_of("env=cartpole"), paint=None)
    whole = film(task)
    late = replace(whole, start=5)
    images = [np.array([*map(np.asarray, frames(task, each, Look.of(task, [each])))]) for each in (whole, late)]
    assert np.array_equal(images[0][5:], images[1]) and not np.array_equal(images[0][0], images[1][0])


def test_a_game_looks_alike_on_both_sides_though_only_one_can_be_replayed():
    task = task_of("env=breakout", "env.horizon=6")
    played = film(task)
    assert np.array_equal(*drawn(task, played, replace(played, seed=None))[0])


def test_both_sides_have_one_speed_and_one_scale():
    task = replace(task_of("env=pendulum"), paint=None, make_screen=None)
    (long, short), clips, _ = drawn(task, still([1, 1, 1], 501), still([0, 0, 0], 20))
    assert (len(long), len(short)) == (251, 10) and long[0].mean() < 100 < 240 < short[0].mean()
    assert [clip.ending for clip in clips] == ["", "The recording stops here"]


def test_values_stand_in_where_drawing_fails():
    def paint(obs, rows):
        raise InputError("there is no renderer.")

    images, _, note = drawn(replace(task_of("env=pendulum"), paint=paint), still([1, 0, 1], 3), still([0, 1, 0], 3))
    assert "no renderer" in note and images[0].mean() < images[1].mean()


def test_a_recorded_lander_is_sketched_where_it_is():
    task = replace(task_of("env=pendulum"), paint=None, name="LunarLander-v3")
    high, low = drawn(task, still([-0.5, 1, 0, 0, 0], 1), still([0.5, 0, 0, 0, 0], 1))[0]
    places = [np.argwhere(each[0, ..., 2] - each[0, ..., 1] > 70).mean(axis=0) for each in (high, low)]
    np.testing.assert_allclose(places, [[121, 100], [254, 300]], atol=5)


def test_the_server_takes_nothing_from_other_sites():
    desk = ListDesk([Question("a", None, None, ("x", "y"))])
    with serving(desk, None, 0) as address:
        body, kind = json.dumps({"turn": 0, "id": "a", "choice": "left"}).encode(), {"Content-Type": "application/json"}
        send = build_opener(ProxyHandler({})).open
        for url, headers in (
            (address, kind | {"Origin": "http://other.invalid"}),
            (address, kind | {"Host": "other.invalid"}),
            (address, {"Content-Type": "text/plain"}),
            (address.rsplit("/", 2)[0] + "/guess/", kind),
        ):
            with pytest.raises(HTTPError):
                send(Request(url + "answer", body, headers))
        assert address.startswith("http://127.0.0.1:") and not desk.answers
        assert "frame-ancestors 'none'" in send(Request(address + "answer", body, kind)).headers.as_string()
    assert desk.answers == [("a", "left")]


def test_the_page_waits_plays_undoes_and_tells_a_stale_tab():
    task, desk = task_of("env=pendulum"), ListDesk()
    sides = still([1, 0, 0], 40), still([0, 1, 0], 5, terminated=True)
    with chromium() as browser:
        with serving(desk, task, 0) as address:
            tab = Tab(browser, address)
            tab.shows("Waiting for the next question")
            desk.waiting, desk.policy = [Question(id, *sides) for id in "abcd"], sides[0]
            tab.shows("The episode ended here")
            tab.until(
                "(([a, b]) => b.ended && !a.ended && a.currentTime > b.duration)(document.querySelectorAll('video'))"
            )
            tab.until("document.querySelector('#policy video').currentTime > 0")
            tab.shows(MARKUP)
            tab.click("video")
            tab.press(Keys.ARROW_RIGHT)
            tab.ready("1 of 10")
            tab.press("u")
            tab.ready("0 of 10")
            tab.click("[value=tie]")
            tab.ready("1 of 10")

            first = browser.current_window_handle
            browser.switch_to.new_window("tab")
            Tab(browser, address).ready("1 of 10")
            tab.press("s")
            tab.ready("2 of 10")
            browser.close()
            browser.switch_to.window(first)
            tab.shows("This question is stale")
            tab.click("[value=left]")
            tab.ready("nothing was changed")
            desk.refusal = "the disk is full"
            tab.press("e")
            tab.ready(desk.refusal)
            assert desk.answers == [("a", "tie"), ("b", "skip")]
            tab.click("[value=undo]")
            tab.ready("1 of 10")

            browser.execute_cdp_cmd(
                "Emulation.setDeviceMetricsOverride",
                {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": True},
            )
            assert tab.until("document.documentElement.scrollWidth") == 320
            tab.press("q")
            tab.shows("again")
            assert not desk.done
            tab.press("q")
            tab.shows("Finished")
        assert desk.done and browser.title != "ran"


def test_rank_shows_names_and_bounds_only_at_the_end():
    result("train", "algo=bc", *GRID[1:], "steps=25", f"run={MARKUP}")
    shutil.copytree(MARKUP, "=1+1")
    with chromium() as browser:
        overrides = f"policies=[{MARKUP},=1+1]", "preferences=p.csv", "questions=3", "json=true", "threads=1"
        process = start("rank", *GRID, *overrides)
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
            tab = Tab(browser, address)
            tab.ready("0 of 3")
            tab.until("document.querySelector('td')")
            assert not re.search("demo_|=1|<img|mean", tab.until("document.body.innerText"))
            tab.click("[value=left]")
            tab.ready("1 of 3")
            tab.press("s")
            tab.ready("1 of 2")
            tab.press(Keys.ARROW_RIGHT)
            tab.shows("Finished")
            tab.press("q")
            tab.shows(MARKUP)
            assert json.loads(process.communicate(timeout=60)[0])["answers"] == 2 and browser.title != "ran"
        finally:
            process.kill()
    assert len(Path("p.csv").read_text().splitlines()) == 3
    assert "2 preferences" in result("mcmc", *GRID, "preferences=p.csv", "mcmc.ess=300", "mcmc.rhat=1.1")["evidence"]


def test_a_person_teaches_on_the_page_while_the_policy_trains():
    overrides = ("algo=prefs", "env=cartpole", "algo.labels=3", "algo.clip=5", "steps=1", "json=true", "threads=1")
    with chromium() as browser:
        process = start("train", *overrides)
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
            tab = Tab(browser, address)
            for answered, key in (
                (0, Keys.ARROW_LEFT),
                (1, "u"),
                (0, Keys.ARROW_RIGHT),
                (1, "e"),
                (2, Keys.ARROW_LEFT),
            ):
                tab.ready(f"{answered} of 3")
                tab.press(key)
            assert json.loads(process.communicate(timeout=90)[0])["labels"] == 3
        finally:
            process.kill()
