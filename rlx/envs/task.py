"""A task: the place where the differences between vectors, pixels and tables end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from rlx.core.errors import InputError
from rlx.core.protocols import Policy

type Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A true reward, of batches of observations, actions and next observations."""

if TYPE_CHECKING:
    from rlx.envs.mdp import TabularMdp

UNSEEDED = -1
"""In place of a seed, for a task with `seed_spacing`: the slot's random numbers run on."""


class Outcome(NamedTuple):
    next_obs: np.ndarray
    """What the action led to: at the end of an episode its last observation, never the next one's first."""
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Engine(Protocol):
    """A batch of environments that resets only when told to. Its results are new arrays, free to keep."""

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Start an episode in each of the ascending `slots`, and return their first observations."""

    def step(self, actions: np.ndarray) -> Outcome: ...

    def close(self) -> None: ...


class Screen(Protocol):
    """One environment that goes the same way as an engine's under the same seed and actions, and can be looked at."""

    def reset(self, seed: int) -> None: ...

    def step(self, action: np.ndarray) -> None: ...

    def image(self) -> np.ndarray: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Task:
    name: str
    observation_space: spaces.Space
    """A flat float32 Box, a channels-first uint8 image, or Discrete."""
    action_space: spaces.Space
    """A flat Box, Discrete or MultiDiscrete."""
    horizon: int
    make_engine: Callable[[int], Engine]
    terminates: bool = True
    """False where only the time limit ends an episode."""
    converted_from: tuple[spaces.Space, spaces.Space] | None = None
    """The environment's own observation and action spaces, where rlx may have converted them."""
    mdp: TabularMdp | None = None
    body: str | None = None
    """Tasks with one body observe the same things, whatever their dynamics. None where rlx cannot know."""
    game: str | None = None
    mask: tuple[tuple[int, ...], ...] | None = None
    """Where the score or the lives show: first and last row, and optionally first and last column."""
    true_reward: Formula | None = None
    """The reward as a function of any three arrays, where it can be written so. Only reports may call it."""
    make_screen: Callable[[], Screen] | None = None
    paint: Callable[[np.ndarray, np.ndarray], Iterator[np.ndarray]] | None = None
    """Images of the given rows of one episode's observations, where those are enough to draw it."""
    heights: tuple[float, float] | None = None
    """Where a robot's first observed value mostly lies, which tells apart robots whose data have one shape."""
    parallel_episodes: int = 32
    """How many episodes are worth rolling out side by side."""
    seed_spacing: float = 0
    """Where seeding is slow, the fewest steps between two seedings of a slot. Infinity gives up exact resuming."""
    standard: bool = True
    """False where arguments or wrappers have changed the environment, so that bundled episodes are not its own."""
    source: str | None = None
    """The digest of the user's code behind it."""
    reward_plot: str | None = None
    """The module of `rlx.report` that can draw a reward of this task."""

    simulated = True
    """False where there are only recordings."""
    samples_actions = False
    """Whether policies are judged on drawn actions, since the most likely ones can loop for ever."""
    can_stall = False
    """Whether an episode that reaches the time limit has stalled. Elsewhere that is how a good one ends."""
    keeps_replays = False
    """Whether a seed and the actions are a recording."""

    @property
    def native_spaces(self) -> tuple[spaces.Space, spaces.Space]:
        return self.converted_from or (self.observation_space, self.action_space)

    @property
    def rewarded(self) -> bool:
        return self.mdp is None or self.mdp.true_weights is not None

    @property
    def foresight(self) -> float:
        """How many steps a policy should look ahead for a reward. An ending can lie far beyond its cause."""
        return min(max(self.horizon / 5, 50), 200) if self.terminates else 50

    def reward_mask(self) -> tuple[tuple[int, ...], ...] | None:
        """What a reward network must not see."""
        return self.mask

    def for_training(self, by_life: bool, replayable: bool) -> Task:
        return self

    def demonstrator(self, ranked: bool) -> tuple[Policy, int]:
        """The policy that demonstrates where there is no file, and its number of episodes."""
        raise InputError(
            f"rlx bundles no {'ranked ' * ranked}demonstrations for {self.name} as configured. "
            "Give demos=PATH, or record some with `rlx demos policy=... out=...`."
        )
