"""Features of a step that owe nothing to the ranking: simple shapes of each input, of its change, and of the ending."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.episodes import Episodes, Transitions, spread_rows
from rlx.core.protocols import State
from rlx.envs.spaces import choice_counts, is_image, visible_pixels
from rlx.nets.events import event_families, event_shares

SHARES = {
    "length": 6, "terminated": 6, "effort": 6, "moved": 1, "action": 2,
    "linear": 24, "end": 4, "square": 7, "waves": 10, "change": 4, "size": 7, "end_size": 4,
    "deviation": 4, "distance": 4, "end_side": 4, "end_band": 4, "square_change": 2, "size_change": 2,
    "end_radius": 4, "end_rest": 3, "radius": 4, "radius_change": 2, "gap": 6,
    "band_change": 32, "band_motion": 24, "cell_motion": 8, "row_jump": 40, "column_jump": 16,
    "flow_down": 24, "flow_right": 8,
}  # fmt: skip
"""Each family's part of the prior, which its features share. Where there are too many, the later families go."""
MOST_FEATURES, SAMPLED_STEPS = 1024, 100_000
MOST_INPUTS, MOST_GAP_INPUTS = 768, 16
ACTING = ("action", "effort", "terminated", "end", "end_size", "end_side", "end_band", "end_radius", "end_rest")
SHAPES = ("square", "size", "deviation", "distance")
"""These families end with the actions."""
LEVELS = (*SHAPES, "action", "linear", "waves", "radius", "gap")
CHANGES = ("change", "square_change", "size_change", "radius_change")
STEADINESS = (0.1, 0.7)
"""A feature's SD between episodes over its SD between steps. Below the first, even its family's share is cut."""
AT_REST = 0.01
"""In SDs a step. Coming to rest is seldom the same ending as being stopped."""
WAVES, WAVE_LENGTHS = 96, (1.0, 2.0)
SAMPLED_IMAGES, IMAGE_BATCH = 20_000, 128

type Families = dict[str, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Scaler:
    """It drops the inputs that never varied, and gives the others in SDs."""

    varied: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Scaler:
        values = values if len(values) else np.zeros((1, values.shape[1]))
        varied = np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(axis=0)
        return cls(varied, values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float))

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From 0, which often means something, and from the mean."""
        mean, spread = (each[self.varied].astype(np.float32) for each in (self.mean, self.spread))
        values = values[:, self.varied].astype(np.float32, copy=False)
        return values / spread, (values - mean) / spread

    def moved(self, values: np.ndarray) -> np.ndarray:
        fixed = self.mean[~self.varied]
        return (np.abs(values[:, ~self.varied] - fixed) > 1e-5 * np.abs(fixed)).any(axis=1, keepdims=True)


@dataclass(frozen=True)
class Basis:
    """A feature map of steps, which is fitted to the scales of some episodes and to nothing else."""

    state_choices: list[int]
    action_choices: list[int]
    reads_actions: bool
    knows_final: bool
    """Whether those episodes held what followed their last action. If not, an ending is judged by what came before."""
    visible: np.ndarray | None
    """Of an image: the pixels that a reward may see."""
    scalers: dict[str, Scaler]
    frequencies: np.ndarray
    phases: np.ndarray

    @classmethod
    def fit(
        cls,
        episodes: Episodes,
        observations: spaces.Space,
        actions: spaces.Space,
        mask: Sequence[Sequence[int]] | None,
        rng: np.random.Generator,
    ) -> Basis:
        choices = [[] if isinstance(each, spaces.Box) else choice_counts(each) for each in (observations, actions)]
        rows = spread_rows(episodes.steps, SAMPLED_STEPS)
        scalers, visible, size = {}, None, 0
        if episodes.actions is not None:
            scalers["actions"] = Scaler.of(_encoded(episodes.actions[rows], choices[1]))
        if is_image(observations):
            visible = visible_pixels(episodes.observations.shape, mask)
            scalers |= _event_scalers(episodes, visible)
        else:
            last = episodes.offsets[1:] - 1
            steps, ends = (episodes.transitions(each).next_obs for each in (np.union1d(rows, last), last))
            ends = _encoded(ends, choices[0])[episodes.terminated]
            states = Scaler.of(_encoded(steps, choices[0]))
            scalers |= {"states": states, "ends": Scaler.of(ends), "end_sizes": Scaler.of(np.abs(ends))}
            scalers["end_radii"], size = Scaler.of(_radii(states(ends)[0])), int(states.varied.sum())
        # Each wave runs across two or three inputs, which lets a reward depend on them together.
        crossed = rng.random((size, WAVES)).argsort(axis=0) < rng.integers(2, 4, WAVES)
        frequencies = crossed * rng.standard_normal((size, WAVES)) / rng.choice(WAVE_LENGTHS, WAVES)
        # What a button does shows in the image. The press itself marks a player's habits, and is free to copy.
        buttons = visible is not None and bool(choices[1])
        known = episodes.actions is not None and not buttons, episodes.final_observations is not None
        waves = (each.astype(np.float32) for each in (frequencies, rng.uniform(0, 2 * np.pi, WAVES)))
        return cls(choices[0], choices[1], *known, visible, scalers, *waves)

    def __call__(self, steps: Transitions) -> np.ndarray:
        families = self._families(steps)
        return np.hstack([families[name]() for name in self._sizes], dtype=np.float32)

    def shares(self, episodes: Episodes, sums: np.ndarray) -> np.ndarray:
        """A feature whose level differs between episodes gets more than one which mostly flickers.

        The latter would need a large reward for each step to tell the episodes apart.
        """
        shares = [np.full(size, SHARES[name] / size) for name, size in self._sizes.items()]
        edges = np.cumsum(list(self._sizes.values()))[:-1]
        if self.visible is not None:
            for name, share, part in zip(self._sizes, shares, np.split(sums, edges, axis=1), strict=True):
                if (scaler := self.scalers.get(name)) is not None:
                    share[:] = SHARES[name] * event_shares(name, part, episodes.lengths, scaler.spread[scaler.varied])
            return np.concatenate(shares)
        steps = episodes.transitions(spread_rows(episodes.steps, SAMPLED_STEPS // 20))
        steadiness = (sums / sums[:, :1]).std(axis=0) / (self(steps).std(axis=0) + 1e-9)
        for name, share, part in zip(self._sizes, shares, np.split(steadiness, edges), strict=True):
            if name in LEVELS:
                share *= part.clip(*STEADINESS) ** 3 / (part.clip(*STEADINESS) ** 3).mean()
            if name in (*LEVELS, *CHANGES):
                share *= (part / STEADINESS[0]).clip(1e-3, 1) ** 3
        return np.concatenate(shares)

    @property
    def beyond_states(self) -> np.ndarray:
        """Which features read the action or the ending."""
        shaped = int(self.scalers["actions"].varied.sum()) if self.reads_actions and not self.action_choices else 0
        counts = {name: size if name in ACTING else shaped * (name in SHAPES) for name, size in self._sizes.items()}
        return np.concatenate([np.arange(size)[::-1] < counts[name] for name, size in self._sizes.items()])

    @property
    def changes(self) -> np.ndarray:
        """Which features add up to the difference between where a vector starts and where it ends."""
        return np.repeat([name in CHANGES for name in self._sizes], list(self._sizes.values()))

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of the families that are kept."""
        shape = (1, *self.visible.shape) if self.visible is not None else self._shape("states", self.state_choices)
        obs, actions = np.zeros((1, *shape), int), np.zeros((1, *self._shape("actions", self.action_choices)), int)
        families, sizes = self._families(Transitions(obs, actions, obs, np.zeros(1, bool))), dict[str, int]()
        for name in (name for name in SHARES if name in families):
            size = families[name]().shape[1]
            if size and sum(sizes.values()) + size <= MOST_FEATURES:
                sizes[name] = size
        return sizes

    def _shape(self, name: str, choices: list[int]) -> tuple[int]:
        return (len(choices or self.scalers[name].mean) if name in self.scalers else 0,)

    def _families(self, steps: Transitions) -> Families:
        over = steps.terminated[:, None].astype(np.float32)
        families: Families = {"length": lambda: np.ones_like(over), "terminated": lambda: over}
        raw = centred = over[:, :0]
        if self.reads_actions and self.action_choices:
            families["action"] = lambda: _encoded(steps.actions, self.action_choices)
        elif self.reads_actions:
            raw, centred = self.scalers["actions"](steps.actions)
            families |= {"action": lambda: centred, "effort": lambda: np.vecdot(raw, raw)[:, None]}
        if self.visible is not None:
            events = event_families(steps, self.visible).items()
            return families | {name: partial(_varied, family, self.scalers[name]) for name, family in events}
        return families | self._vector_families(steps, over, raw, centred)

    def _vector_families(self, steps: Transitions, over: np.ndarray, *actions: np.ndarray) -> Families:
        first, after = (_encoded(each, self.state_choices) for each in (steps.obs, steps.next_obs))
        after = after if self.knows_final else np.where(over, first, after)
        states = self.scalers["states"]
        (raw, x), (raw_before, before), (raw_end, end) = states(after), states(first), self.scalers["ends"](after)
        plain: Families = {
            "moved": lambda: states.moved(after),
            "linear": lambda: _pooled(x),
            "end": lambda: over * end,
        }
        if self.state_choices:
            return plain
        raw_both, both = np.hstack([raw, actions[0]]), np.hstack([x, actions[1]])
        left, right = np.triu_indices(x.shape[1] if x.shape[1] <= MOST_GAP_INPUTS else 0, 1)
        shapes: Families = {
            "radius": lambda: _radii(raw),
            "radius_change": lambda: _change(_radii(raw), _radii(raw_before)),
            "gap": lambda: abs(x[:, left] - x[:, right]),
            "square": lambda: raw_both**2,
            "size": lambda: abs(raw_both),
            "deviation": lambda: both**2,
            "distance": lambda: abs(both),
            "change": lambda: _change(x, before),
            "square_change": lambda: _change(raw**2, raw_before**2),
            "size_change": lambda: _change(abs(raw), abs(raw_before)),
            "end_size": lambda: over * abs(raw_end),
            "end_side": lambda: _soft_sign(end, over),
            "end_band": lambda: _soft_sign(self.scalers["end_sizes"](abs(after))[1], over),
            "end_radius": lambda: _soft_sign(self.scalers["end_radii"](_radii(raw))[1], over),
            "end_rest": lambda: over * (abs(x - before) < AT_REST).all(axis=1, keepdims=True),
            "waves": lambda: np.cos(x @ self.frequencies + self.phases),
        }
        return plain | shapes

    def state(self) -> State:
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return own | {"scalers": {name: vars(each) for name, each in self.scalers.items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Basis:
        return replace(cls(**state), scalers={name: Scaler(**each) for name, each in state["scalers"].items()})


def _event_scalers(episodes: Episodes, visible: np.ndarray) -> dict[str, Scaler]:
    rows, parts = spread_rows(episodes.steps, SAMPLED_IMAGES), dict[str, list[np.ndarray]]()
    for start in range(0, len(rows), IMAGE_BATCH):
        for name, family in event_families(episodes.transitions(rows[start : start + IMAGE_BATCH]), visible).items():
            parts.setdefault(name, []).append(family())
    return {name: Scaler.of(np.concatenate(each, dtype=np.float32)) for name, each in parts.items()}


def _varied(family: Callable[[], np.ndarray], scaler: Scaler) -> np.ndarray:
    """Events that were never seen are left out, or the first of each kind would make a game unfamiliar."""
    return family()[:, scaler.varied]


def _encoded(values: np.ndarray, choices: list[int]) -> np.ndarray:
    """Choices as one-hot rows."""
    if not choices:
        return values
    columns = values.reshape(len(values), len(choices)).T
    return np.hstack([each[:, None] == np.arange(size) for each, size in zip(columns, choices, strict=True)], dtype="f")


def _pooled(values: np.ndarray) -> np.ndarray:
    """Where there are too many, as in a flattened image, neighbours are added up."""
    width = -(-values.shape[1] // MOST_INPUTS)
    return values if width <= 1 else np.add.reduceat(values, np.arange(0, values.shape[1], width), axis=1)


def _change(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """On a grid, so that its sum is exact. Otherwise rounding would tell apart episodes that end alike."""
    return (np.rint(1024 * after) - np.rint(1024 * before)) / 1024


def _soft_sign(values: np.ndarray, over: np.ndarray) -> np.ndarray:
    return over * np.tanh(3 * values)


def _radii(values: np.ndarray) -> np.ndarray:
    """Neighbouring inputs are often the coordinates of one vector."""
    return np.sqrt(values[:, 1:] ** 2 + values[:, :-1] ** 2)
