"""Real episodes, and the ways that people save them."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

FAULTS = Path(__file__).parents[1] / "fixtures/faults"


def roll_out(env_id, count, act=None, limit=None, **kwargs):
    """Episodes by gymnasium itself, each with its last observation."""
    env, episodes = gym.make(env_id, max_episode_steps=limit, **kwargs), []
    env.action_space.seed(0)
    for seed in range(count):
        obs, actions, terminated, truncated = [env.reset(seed=seed)[0]], [], False, False
        while not (terminated or truncated):
            actions.append(act(obs[-1]) if act else env.action_space.sample())
            after, _, terminated, truncated, _ = env.step(actions[-1])
            obs.append(after)
        episodes.append({"obs": np.array(obs), "actions": np.array(actions), "fell": terminated})
    return episodes


def balance(obs):
    return int(obs @ [0.1, 0.5, 10, 2] > 0)


def cropped(episode, length):
    whole = length >= len(episode["actions"])
    return (
        episode
        if whole
        else {"obs": episode["obs"][: length + 1], "actions": episode["actions"][:length], "fell": False}
    )


def columns(episodes, *extras):
    """Flat arrays: observations, actions and the named extras."""
    lengths = [len(each["actions"]) for each in episodes]
    step = np.concatenate([np.arange(length) for length in lengths])
    last, fell = np.roll(step == 0, -1), np.repeat([each["fell"] for each in episodes], lengths)
    arrays = {
        "obs": np.concatenate([each["obs"][:-1] for each in episodes]),
        "action": np.concatenate([each["actions"] for each in episodes]),
        "next_obs": np.concatenate([each["obs"][1:] for each in episodes]),
        "episode": np.repeat(np.arange(len(lengths)), lengths),
        "episode_starts": step == 0,
        "step": step,
        "done": last,
        "terminals": last,
        "terminated": last & fell,
        "timeouts": last & ~fell,
    }
    return {name: arrays[name] for name in ("obs", "action", *extras)}


def frame(episodes, *extras):
    arrays = columns(episodes, *extras)
    return pd.DataFrame(arrays.pop("obs")).add_prefix("obs_").assign(**arrays)
