"""Recording a policy's episodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlx.core.episodes import Demonstrations, Episodes, offsets_of
from rlx.core.protocols import Policy
from rlx.core.seeding import derive_seed
from rlx.data.replays import Replay
from rlx.envs.rollouts import roll_out
from rlx.envs.spaces import is_image
from rlx.envs.task import Outcome, Task


@dataclass(frozen=True, eq=False)
class Footage:
    episode: Episodes
    """Just one, to watch."""
    seed: int | None = None
    """What it was reset with, if rlx rolled it out."""
    start: int = 0
    """The first step to show. Those before it are there to be replayed."""


class Recorder:
    """A watcher that keeps what it sees, by episode. Atari's frames can be made again, so it need not keep those."""

    def __init__(self, keep_observations: bool = True) -> None:
        self.keep_observations = keep_observations
        self.steps: dict[int, list[tuple]] = defaultdict(list)
        self.endings: dict[int, tuple[np.ndarray, bool]] = {}

    def __call__(self, numbers: np.ndarray, obs: np.ndarray, actions: np.ndarray, outcome: Outcome) -> None:
        for row, number in enumerate(numbers.tolist()):
            self.steps[number].append((obs[row] if self.keep_observations else 0, actions[row], outcome.reward[row]))
            self.endings[number] = outcome.next_obs[row], outcome.terminated[row]

    def replays(self, game: str, first_seed: int) -> list[Replay]:
        return [
            Replay(game, first_seed + number, [int(step[1]) for step in steps], int(sum(step[2] for step in steps)))
            for number, steps in sorted(self.steps.items())
        ]


def recorded(recorders: Sequence[Recorder], task: Task) -> Demonstrations:
    numbered = [(recorder, number) for recorder in recorders for number in sorted(recorder.steps)]
    tables = [[np.array(column) for column in zip(*each.steps[number], strict=True)] for each, number in numbered]
    obs, actions, rewards = map(np.concatenate, zip(*tables, strict=True))
    final, terminated = map(np.array, zip(*(each.endings[number] for each, number in numbered), strict=True))
    offsets = offsets_of([len(columns[0]) for columns in tables])
    episodes = Episodes(obs, actions, offsets, terminated, final)
    return Demonstrations(episodes, rewards if task.rewarded else None, task.name)


def recording_seed(seed: int, index: int = 0) -> int:
    """Of the first episode that the policy with this index rolls out."""
    return derive_seed(seed, "recording", index)


def record(policies: Sequence[Policy], task: Task, episodes: int, seed: int, sample: bool) -> Demonstrations:
    """`episodes` from each policy in turn."""
    recorders = [Recorder() for _ in policies]
    for index, (policy, recorder) in enumerate(zip(policies, recorders, strict=True)):
        roll_out(policy, task, episodes, recording_seed(seed, index), sample=sample, watchers=[recorder])
    return recorded(recorders, task)


def record_replays(policies: Sequence[Policy], task: Task, episodes: int, seed: int) -> list[Replay]:
    replays = []
    for index, policy in enumerate(policies):
        recorder = Recorder(keep_observations=False)
        roll_out(policy, task, episodes, recording_seed(seed, index), watchers=[recorder])
        replays += recorder.replays(task.name, recording_seed(seed, index))
    return replays


def record_briefly(policy: Policy, task: Task, seed: int) -> Demonstrations:
    """A few short episodes of drawn actions, or more if they end soon. The first is reset with `seed`."""
    images, recorder = is_image(task.observation_space), Recorder()
    episodes, steps = (4, 500) if images else (8, 1000)
    task = replace(task, horizon=min(task.horizon, steps), parallel_episodes=episodes)
    roll_out(policy, task, 8 * episodes, seed, sample=True, watchers=[recorder], step_budget=4 * steps)
    return recorded([recorder], task)
