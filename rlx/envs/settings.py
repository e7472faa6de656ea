"""The kinds of environment. Their settings stand apart, so that checking a config imports no simulator."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rlx.core.errors import unknown
from rlx.core.settings import Settings, checked, group_of, one_of, positive, setting, within

if TYPE_CHECKING:
    from rlx.envs.task import Task


class Env(Settings):
    kind: str = "gym"

    has_model = False
    """Whether it is a tabular MDP, whose features are known."""


class RecordedEnv(Env):
    """Its task comes from a run's demonstrations."""


class WrappedEnv(Env):
    id: str | None = None
    kwargs: dict[str, Any] = setting({})
    wrappers: list[Any] = setting([])


class GymEnv(WrappedEnv):
    horizon: int | None = within(1, 1_000_000, default=None)
    terminates: bool = True


class TransferEnv(Env):
    id: str = one_of("PointMazeLeft", "PointMazeRight", "TransferAnt", "DisabledAnt")


class AtariEnv(Env):
    game: str | None
    mask: list[list[int]] | None
    horizon: int = within(1, 27_000)


class TabularEnv(Env):
    horizon: int = within(1, 100_000)
    demonstrator: str = one_of("auto", "optimal", "boltzmann", "random")
    demonstrator_beta: float = positive()
    demonstrations: int = within(1, 100_000)

    has_model = True


class FileMdp(TabularEnv):
    file: str | None


class Gridworld(TabularEnv):
    size: int = within(2, 256)
    features: int = within(1, 256)
    slip: float = within(0, 1)
    terminals: list[int] = within(0)
    gamma: float = within(0, 1, strict=True)
    seed: int = within(0)


class RandomMdp(TabularEnv):
    states: int = within(2, 65_536)
    actions: int = within(2, 64)
    successors: int = within(1, 64)
    features: int = within(1, 256)
    gamma: float = within(0, 1, strict=True)
    seed: int = within(0)


KINDS: dict[str, tuple[type[Env], str]] = {
    "atari": (AtariEnv, "rlx.envs.atari:atari_task"),
    "gridworld": (Gridworld, "rlx.envs.worlds:gridworld_task"),
    "gym": (GymEnv, "rlx.envs.gym:gym_task"),
    "mujoco": (WrappedEnv, "rlx.envs.mujoco:mujoco_task"),
    "random_mdp": (RandomMdp, "rlx.envs.worlds:random_task"),
    "recorded": (RecordedEnv, "rlx.envs.recorded:no_simulator"),
    "tabular": (FileMdp, "rlx.envs.worlds:file_task"),
    "transfer": (TransferEnv, "rlx.envs.transfer:transfer_task"),
}
"""Each kind's settings, and its function from those and a number of threads to a task."""


def env_settings(values: Mapping[str, Any]) -> Env | None:
    """From a config's dotted keys."""
    own = group_of(values, "env")
    kind = str(own.get("kind", "gym"))
    if kind not in KINDS:
        raise unknown("env.kind", kind, KINDS)
    return checked(KINDS[kind][0], own, "env.") if own else None


def make_task(settings: Env, threads: int) -> Task:
    return resolve_name(KINDS[settings.kind][1])(settings, threads)
