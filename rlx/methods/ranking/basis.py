"""Features of a step that owe nothing to the ranking: simple shapes of each input, of its change, and of the ending."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.core.episodes import Transitions

WAVES, WAVE_LENGTHS = 96, (1.0, 2.0)
SHARES = {
    "length": 6, "terminated": 6, "effort": 6, "moved": 1,
    "linear": 24, "square": 7, "size": 7, "deviation": 4, "distance": 4,
    "change": 4, "square_change": 2, "size_change": 2,
    "end": 4, "end_square": 2, "end_size": 4, "end_side": 4, "end_band": 4,
    "waves": 10,
}


@dataclass(frozen=True)
class Scaler:
    varied: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Scaler:
        varied = np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(axis=0) if len(values) else np.zeros(values.shape[1], bool)
        if not len(values):
            return cls(varied, np.zeros(values.shape[1]), np.ones(values.shape[1]))
        return cls(varied, values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float))

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw = values[:, self.varied] / self.spread[self.varied]
        return raw.astype(np.float32), (raw - (self.mean / self.spread)[self.varied]).astype(np.float32)


class Basis:
    def __init__(self, steps: Transitions, rng: Any, choices: int) -> None:
        self.choices = choices
        self.states = Scaler.of(steps.next_obs)
        self.actions = Scaler.of(self.encode(steps.actions))
        self.endings = Scaler.of(steps.next_obs[steps.terminated])
        self.end_sizes = Scaler.of(np.abs(steps.next_obs[steps.terminated]))
        size = self.states.varied.sum()
        picked = rng.random((size, WAVES)).argsort(axis=0).argsort(axis=0) < rng.integers(2, 4, WAVES)
        self.frequencies = (picked * rng.standard_normal((size, WAVES)) / rng.choice(WAVE_LENGTHS, WAVES)).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, WAVES).astype(np.float32)
        self.shares = np.concatenate([np.full(v.shape[1], SHARES[k] / max(1, v.shape[1])) for k, v in self.families(steps[:1]).items()])
        self.names = [f"{k}{i}" for k, v in self.families(steps[:1]).items() for i in range(v.shape[1])]

    def encode(self, actions):
        return np.eye(self.choices)[actions] if self.choices else actions

    def families(self, steps: Transitions) -> dict[str, np.ndarray]:
        (raw, x), (raw_before, before) = self.states(steps.next_obs), self.states(steps.obs)
        raw_a, a = self.actions(self.encode(steps.actions))
        over = steps.terminated[:, None].astype(np.float32)
        raw_end, end = self.endings(steps.next_obs)
        both = np.hstack([x, a]) if not self.choices else x
        raw_both = np.hstack([raw, raw_a]) if not self.choices else raw
        return {
            "length": np.ones_like(over),
            "terminated": over,
            "effort": (raw_a**2).sum(axis=1, keepdims=True) if not self.choices else over[:, :0],
            "linear": np.hstack([x, raw_a if self.choices else a]),
            "square": raw_both**2,
            "size": np.abs(raw_both),
            "deviation": both**2,
            "distance": np.abs(both),
            "change": x - before,
            "square_change": raw**2 - raw_before**2,
            "size_change": np.abs(raw) - np.abs(raw_before),
            "end": over * end,
            "end_size": over * np.abs(raw_end),
            "end_side": over * np.tanh(3 * end),
            "end_band": over * np.tanh(3 * self.end_sizes(np.abs(steps.next_obs))[1]),
            "waves": np.cos(x @ self.frequencies + self.phases),
        }

    def __call__(self, steps: Transitions) -> np.ndarray:
        return np.hstack(list(self.families(steps).values()))
