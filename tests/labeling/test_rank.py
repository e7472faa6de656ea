import io
import json
import re
import shutil
import sys
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from browser import chromium
from conftest import refusal, result, start
from hypothesis import given
from hypothesis import strategies as st
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from rlx.data.preferences import read_preferences, write_preferences
from rlx.labeling.queries import information, most_informative

MARKUP = "<img src=x onerror=document.title='ran'>"
GRID = ("algo=brex", "env=gridworld", "env.size=3", "env.demonstrations=4")


def answering(typed, *words):
    with mock.patch.object(sys, "stdin", io.StringIO(typed)):
        return result("rank", *words, "terminal=true")


def saved_pairs(path):
    return [line.replace('"', "").split(",") for line in Path(path).read_text().splitlines()[1:]]


def test_information_is_a_bit_for_a_split_posterior_and_nothing_for_a_tie_or_a_certainty():
    returns = np.array([[0, 0], [50, -50], [0, 0], [50, 50.0]])
    np.testing.assert_allclose(
        information(returns, np.array([[0, 1], [0, 2], [0, 3]]), 1, 0), [np.log(2), 0, 0], atol=1e-9
    )


def test_suspects_come_first_and_no_pair_comes_twice():
    rng = np.random.default_rng(0)
    returns = np.outer([-9, 9, 0, 0.1], rng.normal(size=500))
    asked, urgent = [], np.array([False, False, False, True])
    assert set(most_informative(returns, 1, 0, [], urgent & False, rng)) == {0, 1}
    while pair := most_informative(returns, 1, 0, asked, urgent, rng):
        asked.append(pair)
    assert len({frozenset(pair) for pair in asked}) == len(asked) == 6 and all(3 in pair for pair in asked[:3])


@given(
    st.lists(
        st.text("=+-@';,\" a1é", min_size=1, max_size=6).map(str.strip).filter(bool),
        min_size=2,
        max_size=4,
        unique=True,
    )
)
def test_any_names_come_back_from_a_written_file(tmp_path_factory, names):
    path, pairs = tmp_path_factory.mktemp("written") / "p.csv", [[0, 1], [len(names) - 1, 0]]
    write_preferences(path, [(names[better], names[worse]) for better, worse in pairs])
    assert read_preferences(path, names, 0).tolist() == pairs


def test_answers_in_a_terminal_are_saved_added_to_and_sampled():
    Path("mine.csv").write_text("name,x,y\nant,3,0\nbee,0,3\ncat,-3,0\ndog,0,-3\n")
    words = ("algo=brex", "features=mine.csv", "run=a")
    first = answering("what\nL\nskip\ne\n", *words)
    pairs = saved_pairs(first["preferences"])
    assert first["answers"] == 2 and len(pairs) == 3 and pairs[1] == pairs[2][::-1]
    means = {row["name"]: row["mean"] for row in first["policies"]}
    assert means[pairs[0][0]] > means[pairs[0][1]]
    assert answering("r\nr\nr\n", *words, "questions=1")["answers"] == 1
    assert saved_pairs(first["preferences"])[:-1] == pairs
    assert result("mcmc", *words, f"preferences={first['preferences']}")["evidence"].startswith("4 preferences")
    assert len(saved_pairs(answering("l\n", *words, "preferences=new.csv")["preferences"])) == 5


def test_a_persons_own_file_is_kept():
    own = "My notes\nWorse;Better;why\n1;0;faster\n".encode("utf-16")
    Path("own.csv").write_bytes(own)
    answering("w\nl\n", *GRID, "preferences=own.csv")
    first, added = saved_pairs("own.csv")
    assert first == ["demo_0", "demo_1"] and {"noop", "random"} & set(added)
    assert [path.read_bytes() for path in Path().glob("own.original-*.csv")] == [own]
    assert "2 preferences" in result("mcmc", *GRID, "preferences=own.csv", "mcmc.ess=300", "mcmc.rhat=1.1")["evidence"]


def test_other_algorithms_are_refused():
    assert "Use algo=brex" in refusal("rank", "algo=birl", "env=gridworld")
    assert "Make it with" in refusal("rank", "algo=brex", "env=pendulum")


def test_the_page_takes_clicks_and_keys_and_nothing_from_other_sites():
    result("train", "algo=bc", *GRID[1:], "steps=25", f"run={MARKUP}")
    shutil.copytree(MARKUP, "=1+1")
    with chromium() as browser:
        process = start("rank", *GRID, f"policies=[{MARKUP},=1+1]", "preferences=p.csv", "json=true", "threads=1")
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
            body, kind = json.dumps({"number": 1, "choice": "left"}).encode(), {"Content-Type": "application/json"}
            for url, headers in (
                (address, kind | {"Origin": "http://other.invalid"}),
                (address, kind | {"Host": "other.invalid"}),
                (address, {"Content-Type": "text/plain"}),
                (address.rsplit("/", 2)[0] + "/guess/", kind),
            ):
                with pytest.raises(HTTPError):
                    build_opener(ProxyHandler({})).open(Request(url + "answer", body, headers))
            assert not Path("p.csv").exists()

            def shown(title):
                WebDriverWait(browser, 30, 0.05).until(lambda _: title in browser.find_element("id", "title").text)
                return [each.text for each in browser.find_elements("tag name", "figcaption")]

            browser.get(address)
            first = shown("Question 1")
            playing = "return [...document.querySelectorAll('video')].every(video => video.currentTime > 0)"
            WebDriverWait(browser, 30, 0.05).until(lambda _: browser.execute_script(playing))
            browser.save_screenshot("rank.png")
            browser.find_element("css selector", "[value=left]").click()
            second = shown("Question 2")
            assert [[name.lstrip("'") for name in pair] for pair in saved_pairs("p.csv")] == [first]
            ActionChains(browser).send_keys(Keys.ARROW_RIGHT).perform()
            shown("Question 3")
            ActionChains(browser).send_keys("s").perform()
            shown("Question 4")
            names = [cell.text for cell in browser.find_elements("css selector", "td:first-child")]
            assert names[-2:] == [MARKUP, "=1+1"] and browser.title == "rlx rank"
            ActionChains(browser).send_keys("q").perform()
            shown("Finished")
            assert json.loads(process.communicate(timeout=30)[0])["answers"] == 2
        finally:
            process.kill()
    assert [[name.lstrip("'") for name in pair] for pair in saved_pairs("p.csv")] == [first, second[::-1]]
    assert "2 preferences" in result("mcmc", *GRID, "preferences=p.csv", "mcmc.ess=300", "mcmc.rhat=1.1")["evidence"]
