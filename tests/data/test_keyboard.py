"""A person's play, with scripted keys in a window that nobody sees."""

import json
from pathlib import Path

import numpy as np
import pygame
import pytest
from conftest import refusal, result

from rlx.data import keyboard


@pytest.fixture
def press(monkeypatch):
    """Takes the keys to hold in each frame, and then presses Escape."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setattr(keyboard, "STEPS_PER_SECOND", 10_000)
    real = pygame.event.get

    def script(frames):
        held, frames = set(), iter(frames)

        def events():
            keys = set(next(frames, [pygame.K_ESCAPE]))
            changes = [
                pygame.event.Event(pygame.KEYDOWN if key in keys else pygame.KEYUP, key=key) for key in keys ^ held
            ]
            held.symmetric_difference_update(keys ^ held)
            return [*real(), *changes]

        monkeypatch.setattr(pygame.event, "get", events)

    return script


def test_atari_play_is_a_replay_that_can_be_evaluated(press):
    press([[]] * 5 + [[pygame.K_SPACE]] + [[pygame.K_LEFT]] * 10 + [[]] * 3 + [[pygame.K_RIGHT]] * 10)
    assert result("demos", "env=breakout", "policy=keyboard", "out=me.jsonl")["episodes"] == 1
    assert json.loads(Path("me.jsonl").read_text())["actions"] == [1] + [3] * 10 + [0] * 3 + [2] * 10
    assert result("evaluate", "env=breakout", "policies=[me.jsonl]")["policies"][0]["length_mean"] == 24


def test_classic_play_stops_after_its_episodes_and_can_be_cloned(press):
    press([[pygame.K_RIGHT]] * 1000)
    recorded = result("demos", "env=cartpole", "policy=keyboard", "episodes=3", "out=me.npz")
    assert (recorded["episodes"], recorded["terminated"]) == (3, 3)
    with np.load("me.npz") as arrays:
        assert arrays["actions"].all()
        np.testing.assert_allclose(arrays["next_observations"][:, 1] - arrays["observations"][:, 1], 0.195, atol=0.01)
    assert result("train", "algo=bc", "env=cartpole", "demos=me.npz", "steps=50")["return_mean"] < 12


def test_what_cannot_be_played_is_refused(monkeypatch):
    assert "no keys" in refusal("demos", "env=hopper", "policy=keyboard", "out=me.npz")
    assert ".jsonl" in refusal("demos", "env=breakout", "policy=keyboard", "out=me.npz")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    pygame.display.quit()
    assert "needs a display" in refusal("demos", "env=cartpole", "policy=keyboard", "out=me.npz")
