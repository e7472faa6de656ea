"""The manual's commands and links."""

import io
import re
import runpy
import shlex
from pathlib import Path
from unittest import mock

import pytest
from conftest import TESTS, result, run

from rlx.cli.sweeps import expand
from rlx.config.job import compose
from rlx.config.overrides import for_hydra

PAGES = [TESTS.parent / "README.md", *sorted(TESTS.parent.glob("docs/*.md"))]
SMALL = {
    "train": ["steps=1", "threads=1"],
    "mcmc": ["threads=1", "mcmc.ess=300", "mcmc.rhat=1.1"],
    "evaluate": ["episodes=1", "threads=1"],
    "rank": ["terminal=true", "questions=1", "threads=1"],
}
NOT_QUICK = re.compile(
    r"breakout|hopper|launcher|plugins|my_|out/mine|out/files|parking|out/reward|=[\w/]+\.(npz|csv|zip)|\.zip"
)
"""Commands that take long, or that stand for a reader's own files."""


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines() if line.startswith("rlx ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
@pytest.mark.parametrize("runs", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_commands_have_valid_keys_and_the_quick_ones_run(page, runs):
    for command, *words in commands(page):
        if not runs or any(NOT_QUICK.search(word) for word in words if not word.startswith("preferences=outputs/")):
            if "--config-dir" not in words and page.name != "plugins.md":  # its own tests run those
                for job in expand([for_hydra(word, True) for word in words if word != "-m" and "hydra" not in word]):
                    compose(command, job)
            continue
        with mock.patch("sys.stdin", io.StringIO("left\n")):
            ran = run(command, *words, *SMALL.get(command, []))
        assert ran.status == 0 and ran.out, (command, words, ran.err)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@pytest.mark.slow
def test_the_tutorial_ends_with_a_policy_that_is_bounded_above_the_recordings(monkeypatch):
    page = TESTS.parent / "docs/tutorial.md"
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page.read_text(), re.DOTALL):
        Path(name).write_text(code)
    monkeypatch.syspath_prepend(Path.cwd())
    runpy.run_path("record.py")
    policy, _, random = [result(*words) for words in commands(page)][-1]["policies"]
    assert policy["lower_bound"] > max(random["mean"], 0)
