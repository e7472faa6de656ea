"""Training several encoders apart, on the same episodes."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch

from rlx.core.episodes import Episodes
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import derive_seed, stream
from rlx.methods.base.setup import Setup
from rlx.methods.ranking.pretraining import PretrainingLearner
from rlx.methods.ranking.settings import Pretrain
from rlx.nets import networks
from rlx.nets.encoder import Encoder
from rlx.nets.ensemble import Ensemble


class EnsembleLearner:
    """Its steps are those of each member, and its metrics their mean."""

    def __init__(
        self,
        setup: Setup,
        sizes: Sequence[int],
        network: str | None,
        losses: Pretrain,
        episodes: Episodes,
        pairs: Sequence[np.ndarray],
        known: np.ndarray | None = None,
    ) -> None:
        """Each member has its number of features, its pairs, and a column of `known` parts of the episodes' returns."""
        task, seed, device = setup.task, setup.seed, setup.compute.start(setup.task)
        networks.seed_torch(stream(seed, "weights"))
        self.members, self.step = list[PretrainingLearner](), 0
        for index, size in enumerate(sizes):
            encoder = Encoder(task.observation_space, size, task.mask, network)
            encoder.inputs.fit(episodes, np.arange(episodes.steps))
            own = derive_seed(seed, "member", index) if index else seed
            given = episodes, pairs[index], losses, own, None if known is None else known[:, index]
            self.members.append(PretrainingLearner(encoder.to(device), task.action_space, *given))

    def features(self) -> Ensemble:
        return Ensemble([member.result() for member in self.members])

    @torch.no_grad()
    def rewards(self) -> Ensemble:
        """An ensemble with one feature for each member: its ranking reward."""
        obs, ensemble = self.members[0].sample_observations(), Ensemble([deepcopy(m.average) for m in self.members])
        for encoder, member in zip(ensemble.encoders, self.members, strict=True):
            encoder.project(member.reward_head.weight)
        parts = np.array_split(obs, -(-len(obs) // 256))
        offset = self.members[0].offset(np.concatenate([ensemble.features(part).mean(axis=1) for part in parts]))
        for encoder in ensemble.encoders:
            encoder.mean.bias.sub_(offset)
        return ensemble

    def advance(self) -> Metrics:
        rows = [member.advance() for member in self.members]
        self.step = self.members[0].step
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def state(self) -> State:
        return {str(index): member.state() for index, member in enumerate(self.members)}

    def restore(self, state: State) -> None:
        for index, member in enumerate(self.members):
            member.restore(state[str(index)])
        self.step = self.members[0].step
