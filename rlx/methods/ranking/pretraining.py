"""Pre-training the encoder on ranked episodes. Its steps are pairs of snippets."""

from collections import defaultdict
from copy import deepcopy

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core import plugins
from rlx.core.episodes import Episodes, spread_rows
from rlx.core.protocols import Metrics, State
from rlx.core.seeding import stream
from rlx.methods.ranking import losses, snippets
from rlx.methods.ranking.settings import Pretrain
from rlx.nets.adam import Adam
from rlx.nets.encoder import Encoder
from rlx.nets.networks import device_of, load_weights, seed_torch, to_tensor
from rlx.nets.parts import sparsity_loss

UPDATES_PER_ROUND = 4
AVERAGED_ROUNDS = 50
SHOWN, SAMPLE, SLOPE_SAMPLE = 6, 4096, 128
OFFSET_QUANTILE = 0.01
RANKING_LEAD = 4
"""The root mean square that stretching adds along the ranking reward, over the SD of all the features together."""


class PretrainingLearner:
    def __init__(
        self,
        encoder: Encoder,
        action_space: spaces.Space,
        episodes: Episodes,
        preferences: np.ndarray,
        settings: Pretrain,
        seed: int,
        known: np.ndarray | None = None,
    ) -> None:
        """`known` is a part of each episode's return that the encoder need not explain."""
        self.known = None if known is None else (known / episodes.lengths).astype(np.float32)
        self.encoder, self.episodes, self.preferences = encoder, episodes, preferences
        self.settings, self.seed = settings, seed
        self.starts = snippets.window_starts(episodes)
        self.weights = settings.loss_weights(has_actions=episodes.actions is not None)
        if "ranking" in self.weights and encoder.inputs.is_vector and settings.sparsity:
            self.weights["sparsity"] = settings.sparsity * settings.ranking
        ranking = losses.RankingLoss(encoder.size)
        self.reward_head = ranking.reward
        self.losses = nn.ModuleDict(
            {
                "ranking_loss": ranking,
                "vae_loss": losses.VaeLoss(encoder),
                "temporal_loss": losses.TemporalLoss(encoder.size),
                "inverse_loss": losses.InverseDynamicsLoss(encoder.size, action_space),
                "forward_loss": losses.ForwardDynamicsLoss(encoder.size, action_space),
            }
        )
        self.added = dict.fromkeys(plugins.parse(spec)[0] for spec in settings.losses)
        for name, spec in zip(self.added, settings.losses, strict=True):
            self.losses[f"{name}_loss"] = plugins.bind("loss", spec)(encoder.size, action_space)
        self.losses.to(device_of(encoder))
        self.average = deepcopy(encoder).requires_grad_(False)
        """A moving average of the encoder, whose ranking of new episodes swings less than its own."""
        self.networks = nn.ModuleDict({"encoder": encoder, "losses": self.losses, "average": self.average})
        self.adam = Adam([*encoder.parameters(), *self.losses.parameters()], settings.lr, settings.weight_decay)
        self.step = 0

    def advance(self) -> Metrics:
        rng = stream(self.seed, "round", self.step)
        seed_torch(rng)
        metrics: Metrics = defaultdict(float)
        for _ in range(UPDATES_PER_ROUND):
            terms = self._ranking(rng) | self._self_supervised(rng)
            self.adam.minimize(torch.stack([weight * terms[name] for name, weight in self.weights.items()]).sum())
            for name, value in terms.items():
                metrics[f"pretrain/{name}"] += value.item() / UPDATES_PER_ROUND
        self.step += UPDATES_PER_ROUND * self.settings.pairs
        rounds = self.step / (UPDATES_PER_ROUND * self.settings.pairs)
        for averaged, latest in zip(self.average.parameters(), self.encoder.parameters(), strict=True):
            averaged.lerp_(latest.detach(), max(1 / AVERAGED_ROUNDS, 2 / (rounds + 1)))
        return dict(metrics)

    def _ranking(self, rng: np.random.Generator) -> dict[str, Tensor]:
        if "ranking" not in self.weights:
            return {}
        whole = self.settings.episode_frames and not self.encoder.inputs.pixels
        draw = snippets.draw_episode_pairs if whole else snippets.draw_snippet_pairs
        drawn = draw(self.episodes, self.preferences, self.settings, rng)
        inputs = self.encoder.inputs(self._tensor(self.episodes.observations[drawn.rows]))
        if self.encoder.inputs.pixels and self.settings.shift:
            # Otherwise a few episodes are easily told apart by where exactly things happen to stand in each.
            parts = inputs.split(np.bincount(drawn.snippet // 2).tolist())
            shifts = rng.integers(-self.settings.shift, self.settings.shift + 1, (len(parts), 2)).tolist()
            inputs = torch.cat([part.roll(shift, (2, 3)) for part, shift in zip(parts, shifts, strict=True)])
        loss, accuracy = self.losses["ranking_loss"](
            self.encoder.mean(self.encoder.trunk(inputs)),
            self._tensor(drawn.snippet),
            self._tensor(drawn.weights),
            self.settings.pairs,
            0 if self.known is None else self._tensor(self.known[self.episodes.episode_of(drawn.rows)]),
        )
        terms = {"ranking": loss, "snippet_accuracy": accuracy}
        if "sparsity" in self.weights:
            reward = nn.Sequential(self.encoder.trunk, self.encoder.mean, self.reward_head)
            # The slope of a snippet's return, which is what the ranking loss sees.
            length = float(drawn.weights.sum()) / (2 * self.settings.pairs)
            terms["sparsity"] = length * sparsity_loss(reward, inputs[:: -(-len(inputs) // SLOPE_SAMPLE)])
        return terms

    def _self_supervised(self, rng: np.random.Generator) -> dict[str, Tensor]:
        if set(self.weights) <= {"ranking", "sparsity"}:
            return {}
        rows, terms, actions = rng.choice(self.starts, self.settings.windows), {}, self.episodes.actions
        inputs = self.encoder.inputs(self._tensor(self.episodes.observations[rows]))
        hidden = self.encoder.trunk(inputs)
        phi = self.encoder.mean(hidden)
        if "vae" in self.weights:
            terms["vae"] = self.losses["vae_loss"](inputs, hidden, phi)
        if "temporal" in self.weights:
            others = snippets.nearby_rows(self.episodes, rows, self.settings.snippet_max, rng)
            terms["temporal"] = self.losses["temporal_loss"](phi, self._phi(others), self._tensor(others - rows))
        if "inverse" in self.weights and actions is not None:
            terms["inverse"] = self.losses["inverse_loss"](phi, self._phi(rows + 1), self._tensor(actions[rows]))
        if "forward" in self.weights and actions is not None:
            with torch.no_grad():
                later = self._phi(rows + snippets.FORWARD_STEPS)
            taken = self._tensor(actions[np.arange(snippets.FORWARD_STEPS)[:, None] + rows])
            terms["forward"] = self.losses["forward_loss"](phi, later, taken)
        for name in self.added:
            between = None if actions is None else self._tensor(actions[rows])
            terms[name] = self.losses[f"{name}_loss"](phi, self._phi(rows + 1), between)
        return terms

    def sample_observations(self) -> np.ndarray:
        return self.episodes.observations[spread_rows(self.episodes.steps, SAMPLE)]

    def offset(self, rewards: np.ndarray) -> float:
        """What to subtract from the ranking reward, given its values at `sample_observations`.

        Comparisons of equal length say nothing about a constant in the reward, yet it decides whether to end an
        episode. So nearly every demonstrated step is made to earn more than the nothing that follows a termination, or
        less where the better episodes are the shorter ones.
        """
        if np.sign(np.diff(self.episodes.lengths[self.preferences])).sum() > 0:
            return max(0.0, float(np.quantile(rewards, 1 - OFFSET_QUANTILE)))
        return min(0.0, float(np.quantile(rewards, OFFSET_QUANTILE)))

    @torch.no_grad()
    def result(self) -> Encoder:
        """On vectors, the features are stretched along the ranking reward until it is their main direction.

        The other losses fill the features with everything observed. Unstretched, the posterior mean rewards whatever
        the better episodes happen to share, and a policy finds that out.
        """
        encoder = deepcopy(self.average)
        if "sparsity" in self.weights:
            phi = encoder(self._tensor(self.sample_observations()))
            axis = nn.functional.normalize(self.reward_head.weight)
            rewards = phi @ axis[0]
            offset = self.offset(rewards.cpu().numpy())
            size = (rewards - offset).square().mean().sqrt()
            stretch = RANKING_LEAD * phi.var(dim=0).sum().sqrt() / size.clamp_min(1e-6)
            encoder.project(torch.eye(encoder.size, device=axis.device) + stretch * axis.T @ axis)
            encoder.mean.bias.sub_(stretch * offset * axis[0])
        return encoder

    @torch.no_grad()
    def reconstructions(self) -> State:
        """A few observations as the encoder sees them, and as the decoder gives them back."""
        rows = np.linspace(0, self.episodes.steps - 1, SHOWN + 2).astype(int)[1:-1]
        obs, vae = self._tensor(self.episodes.observations[rows]), self.losses["vae_loss"]
        assert isinstance(vae, losses.VaeLoss)
        decoded = vae.decode(self.encoder(obs))
        if vae.pixels:
            return {"inputs": self.encoder.inputs(obs)[:, -1:], "decoded": decoded[:, -1:].sigmoid()}
        return {"inputs": self.encoder.inputs(obs), "decoded": decoded}

    def _phi(self, rows: np.ndarray) -> Tensor:
        return self.encoder(self._tensor(self.episodes.observations[rows]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, device_of(self.encoder))

    def state(self) -> State:
        return {"step": self.step, "weights": self.networks.state_dict(), "adam": self.adam.state()}

    def restore(self, state: State) -> None:
        self.step = state["step"]
        load_weights(self.networks, state["weights"])
        self.adam.restore(state["adam"])
