"""Recording a policy's episodes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from rlx.core.episodes import Demonstrations, Episodes, offsets_of
from rlx.core.errors import InputError
from rlx.core.protocols import Policy
from rlx.core.seeding import derive_seed
from rlx.core.settings import TabularEnv
from rlx.demos.replays import Replay
from rlx.envs.task import Outcome, Task
from rlx.rl.planning import Planner, TablePolicy, greedy
from rlx.rl.rollouts import play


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


def record(policies: Sequence[Policy], task: Task, episodes: int, seed: int, sample: bool) -> Demonstrations:
    """`episodes` from each policy in turn."""
    played, endings = [], []
    for index, policy in enumerate(policies):
        recorder = Recorder()
        play(policy, task, episodes, derive_seed(seed, "recording", index), sample=sample, watchers=[recorder])
        played += [[np.array(column) for column in zip(*recorder.steps[e], strict=True)] for e in range(episodes)]
        endings += [recorder.endings[e] for e in range(episodes)]
    obs, actions, rewards = map(np.concatenate, zip(*played, strict=True))
    final, terminated = map(np.array, zip(*endings, strict=True))
    offsets = offsets_of([len(columns[0]) for columns in played])
    known = task.mdp is None or task.mdp.true_weights is not None
    return Demonstrations(Episodes(obs, actions, offsets, terminated, final), rewards if known else None, task.name)


def record_replays(policies: Sequence[Policy], task: Task, episodes: int, seed: int) -> list[Replay]:
    replays = []
    for index, policy in enumerate(policies):
        recorder, first_seed = Recorder(keep_observations=False), derive_seed(seed, "recording", index)
        scores = play(policy, task, episodes, first_seed, watchers=[recorder])
        for number, score in enumerate(scores.returns):
            actions = [int(action) for _, action, _ in recorder.steps[number]]
            replays.append(Replay(task.name, first_seed + number, actions, int(score)))
    return replays


def tabular_demonstrations(task: Task, settings: TabularEnv, ranked: bool, seed: int) -> Demonstrations:
    """Episodes from a demonstrator who knows the true reward: by default optimal, or random where they get ranked."""
    mdp = task.mdp
    assert mdp is not None
    if mdp.true_weights is None:
        raise InputError("this MDP has no true_weights to demonstrate. Give demos=FILE, with columns state,action.")
    q = Planner(mdp).optimal_q((mdp.features @ mdp.true_weights)[:, None])[..., 0]
    tables = {"optimal": greedy(q), "boltzmann": softmax(settings.demonstrator_beta * q, 1), "random": greedy(0 * q)}
    tables["auto"] = tables["random" if ranked else "optimal"]
    return record([TablePolicy(tables[settings.demonstrator])], task, settings.demonstrations, seed, sample=True)
