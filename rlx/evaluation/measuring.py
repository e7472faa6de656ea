"""Measuring a policy by rolling it out, or by reading its recorded episodes."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.core.protocols import Policy
from rlx.core.seeding import derive_seed
from rlx.data.load import load_demonstrations, locate
from rlx.data.record import Footage, record, recording_seed
from rlx.data.sources import Sources
from rlx.envs.rollouts import roll_out
from rlx.envs.task import Task
from rlx.evaluation.candidates import Candidate
from rlx.methods.base.rewards import SavedReward
from rlx.nets.compute import Compute
from rlx.rl.policies import BUILT_IN_POLICIES, is_scripted, load_policy, policy_digest, policy_file
from rlx.store.feature_cache import Measured
from rlx.store.files import digest_path

EPISODES, LONGEST_CLIP = 20, 5000
STALL_BUDGET = 40_000
"""Unless `episodes` is given, no game starts after this many steps: a stalled one takes 27,000."""


@dataclass(frozen=True)
class Measurer:
    task: Task
    reward: SavedReward | None
    compute: Compute
    seed: int
    delta: float
    episodes: int | None = None
    sources: Sources | None = None
    """The keys that say how to read a file."""

    def planned_names(self) -> list[str]:
        """The policies that follow from the reward itself."""
        return []

    def candidate(self, name: str, file: Path | None = None) -> Candidate:
        if is_scripted(name):  # never cached, since a function may depend on anything
            return self._of_policy(name, load_policy(name, self.task, self.compute), None)
        if name.lower() in BUILT_IN_POLICIES:
            return self._of_policy(name, load_policy(name, self.task, self.compute), name.lower())
        if file := file or policy_file(name):
            digest = policy_digest(file)
            return self._of_policy(name, load_policy(file, self.task, self.compute), digest)
        try:
            path = locate(str(Path(name).expanduser()))
        except InputError:
            kinds = "a run folder, an SB3 zip, a file of episodes, module:function, noop or random"
            raise InputError(f"policies names {name}, which does not exist. Each must be {kinds}.") from None
        # Nobody is asked for endings that the reward does not read.
        given = self.sources
        endings = (given and given.endings) or (None if self.reward and self.reward.reads_endings else "truncated")
        # A file of the demonstrations' kind holds its observations as they do.
        keys = given.obs_keys if given and Path(given.demos or path).suffix == path.suffix else None
        load = partial(load_demonstrations, path, self.task, self.compute.threads, endings, keys)
        key = self._key(digest_path(path), endings, *(keys or []))
        return Candidate(name, lambda: self.of_episodes(name, load()), key, lambda: Footage(load().episodes.first(1)))

    def _key(self, *own: object) -> list[object] | None:
        """Features are the same under every posterior, so only the reward's own digest keys a measurement."""
        return [*own, *filter(None, [self.reward and self.reward.digests["reward"], self.task.source])]

    def _of_policy(self, name: str, policy: Policy, digest: str | None) -> Candidate:
        key = digest and self._key(digest, self.episodes, self.seed)
        return Candidate(name, partial(self.measure, name, policy), key, partial(self._film, policy))

    def measure(self, name: str, policy: Policy) -> Measured:
        task, seed = self.task, derive_seed(self.seed, "evaluation")
        watchers = [self.reward.watcher(task)] if self.reward else []
        budget = STALL_BUDGET if task.can_stall and not self.episodes else np.inf
        scores = roll_out(policy, task, self.episodes or EPISODES, seed, watchers=watchers, step_budget=budget)
        cut = int(np.sum(~scores.terminated)) if task.can_stall else None
        returned = float(scores.returns.mean()) if task.rewarded else None
        measured = Measured(name, None, returned, float(scores.lengths.mean()), len(scores.lengths), cut)
        return replace(measured, **watchers[0].measured()) if watchers else measured

    def _film(self, policy: Policy) -> Footage:
        task = replace(self.task, horizon=min(self.task.horizon, LONGEST_CLIP))
        return Footage(record([policy], task, 1, self.seed, sample=False).episodes, recording_seed(self.seed))

    def of_episodes(self, name: str, recorded: Demonstrations, gamma: float = 1) -> Measured:
        episodes, returns = recorded.episodes, recorded.discounted_returns(gamma)
        cut = int(np.sum(episodes.lengths >= self.task.horizon)) if self.task.can_stall else None
        returned = None if returns is None else float(returns.mean())
        measured = Measured(name, None, returned, float(episodes.lengths.mean()), len(episodes), cut)
        return replace(measured, **self.reward.measure(self.task, episodes)) if self.reward else measured
