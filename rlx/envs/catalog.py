"""From an environment's settings to its task. Each kind imports its simulator only when it is chosen."""

from pathlib import Path
from typing import TYPE_CHECKING

from rlx.core.errors import InputError
from rlx.core.settings import AtariEnv, Env, FileMdp, Gridworld, GymEnv, MujocoEnv, RandomMdp, TabularEnv, TransferEnv
from rlx.envs.task import Task

if TYPE_CHECKING:
    from rlx.envs.tabular import TabularMdp


def make_task(settings: Env, threads: int, mdp: TabularMdp | None = None) -> Task:
    """`mdp` is a run's own copy of a tabular model, which then replaces the one that the settings describe."""
    if isinstance(settings, MujocoEnv):
        from rlx.envs.mujoco import mujoco_task

        return mujoco_task(settings, threads)
    if isinstance(settings, TransferEnv):
        from rlx.envs.transfer import transfer_task

        return transfer_task(settings, threads)
    if isinstance(settings, AtariEnv):
        from rlx.envs.atari import atari_task

        return atari_task(settings, threads)
    if isinstance(settings, GymEnv):
        from rlx.envs.gym import gym_task

        return gym_task(settings)
    from rlx.envs.tabular import tabular_task

    return tabular_task(settings.kind, mdp or _make_mdp(settings), settings.horizon)


def _make_mdp(settings: TabularEnv) -> TabularMdp:
    from rlx.envs import tabular, worlds

    if isinstance(settings, Gridworld):
        return worlds.gridworld(settings)
    if isinstance(settings, RandomMdp):
        return worlds.random_mdp(settings)
    assert isinstance(settings, FileMdp)
    if settings.file is None:
        raise InputError("env=tabular needs env.file: an .npz with transitions[S, A, S], features[S, K] and gamma.")
    return tabular.read_mdp(Path(settings.file))
