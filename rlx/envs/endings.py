"""Asking a task whether a recorded step ended its episode."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.core.episodes import Transitions
from rlx.envs.screens import STATE_OF_OBSERVATION
from rlx.envs.task import Task

PLAIN_WRAPPERS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
ENDLESS = ("PendulumEnv", "HalfCheetahEnv", "SwimmerEnv", "ReacherEnv", "PusherEnv", "HumanoidStandupEnv")
UNOBSERVED = {"HopperEnv": 1, "Walker2dEnv": 1, "AntEnv": 2, "HumanoidEnv": 2}
"""The robots that can fall, and how many of their positions they leave out."""


class Verdict(IntEnum):
    UNSURE = 0
    NO = 1
    NEARLY = 2
    """No, but by less than one more such step, which rounding or another version's physics could make up."""
    YES = 3


def ask_task(task: Task, steps: Transitions) -> np.ndarray:
    """A verdict on each step. Actions and next observations that were not recorded have no columns."""
    verdicts = np.full(len(steps), Verdict.UNSURE)
    if not task.terminates:
        verdicts[:] = Verdict.NO
    elif task.mdp and steps.next_obs.size:
        verdicts[:] = np.where(steps.next_obs == task.mdp.sink, Verdict.YES, Verdict.NO)
    elif task.mdp:
        rows = steps.obs * task.mdp.actions + (steps.actions if steps.actions.size else 0)
        chances = task.mdp.transitions[rows, np.full(len(rows), task.mdp.sink)]
        verdicts[:] = np.select([chances == 0, np.isclose(chances, 1)], [Verdict.NO, Verdict.YES], Verdict.UNSURE)
    elif not task.game:
        with own_env(task) as env:
            while type(env) in PLAIN_WRAPPERS:
                env = env.env
            # Any other wrapper, and any subclass, may change what is observed or when an episode ends.
            name = type(env).__name__ if type(env).__module__.startswith("gymnasium.envs.") else None
            if name in ENDLESS:
                verdicts[:] = Verdict.NO
            elif name and hasattr(env, "P"):
                verdicts[:] = [_by_table(env, steps[row]) for row in range(len(steps))]
            elif name in RULES:
                verdicts[:] = [_by_rule(env, steps[row]) for row in range(len(steps))]
    return verdicts


@contextmanager
def own_env(task: Task) -> Iterator[Any]:
    """One gymnasium environment of a task that has them, made with the task's arguments."""
    with closing(task.make_engine(1)) as engine:
        if hasattr(engine, "envs"):
            yield engine.envs[0]
        else:  # robots are batched only where they have no arguments
            with gym.make(task.name) as env:
                yield env


def _by_rule(env: Any, step: Transitions) -> Verdict:
    rule, after = RULES[type(env).__name__], step.next_obs
    if not after.size:
        _restore(env, step.obs)
        idle = np.zeros(env.action_space.shape, env.action_space.dtype)[()]
        after = env.step(step.actions if step.actions.size else idle)[0]
    if rule(env, after):
        return Verdict.YES
    return Verdict.NEARLY if rule(env, 2 * after - step.obs) else Verdict.NO


def _by_table(env: Any, step: Transitions) -> Verdict:
    """FrozenLake, Taxi and CliffWalking list every outcome of every move."""
    ends = {
        over
        for action, outcomes in env.P[int(step.obs)].items()
        for chance, state, _, over in outcomes
        if chance and np.all(step.actions == action) and np.all(step.next_obs == state)
    }
    return Verdict.UNSURE if len(ends) != 1 else Verdict.YES if ends.pop() else Verdict.NO


def _restore(env: Any, obs: np.ndarray) -> None:
    env.reset(seed=0)
    if not hasattr(env, "set_state"):
        env.state = np.array(STATE_OF_OBSERVATION.get(env.spec.id, np.array)(obs), float)
        return
    # A robot does not observe where it stands, and that changes nothing.
    hidden = UNOBSERVED.get(type(env).__name__, 0)
    hidden *= env.spec.kwargs.get("exclude_current_positions_from_observation", True)
    values = np.concatenate([np.zeros(hidden), obs])
    env.set_state(values[: env.model.nq], values[env.model.nq :][: env.model.nv])


def _robot_fell(env: Any, obs: np.ndarray) -> bool:
    _restore(env, obs)
    return env.spec.kwargs.get("terminate_when_unhealthy", True) and not env.is_healthy


def _car_arrived(env: Any, obs: np.ndarray) -> bool:
    return obs[0] >= env.goal_position and obs[1] >= env.goal_velocity


RULES: dict[str, Callable[[Any, np.ndarray], bool]] = {
    "CartPoleEnv": lambda env, obs: abs(obs[0]) > env.x_threshold or abs(obs[2]) > env.theta_threshold_radians,
    "AcrobotEnv": lambda env, obs: -obs[0] - (obs[0] * obs[2] - obs[1] * obs[3]) > 1,
    "InvertedPendulumEnv": lambda env, obs: abs(obs[1]) > 0.2,
    **dict.fromkeys(("MountainCarEnv", "Continuous_MountainCarEnv"), _car_arrived),
    **dict.fromkeys(UNOBSERVED, _robot_fell),
}
