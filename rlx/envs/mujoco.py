"""Gymnasium's v5 robots on `mujoco.batch.Batch`, step for step the same as gymnasium's own."""

import logging
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.batch import Batch

from rlx.core.errors import unknown
from rlx.envs.gym import gym_task
from rlx.envs.screens import cannot_render
from rlx.envs.settings import GymEnv, WrappedEnv
from rlx.envs.task import Formula, Outcome, Task

IMAGE_SIDE, FLOOR_PERIOD = 256, 20.0

# MuJoCo's own handler prints a deprecation notice per model and leaves MUJOCO_LOG.TXT in the working directory.
mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)


def _hopper_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    calm = (np.abs(qpos[:, 2:]) < 100).all(axis=1) & (np.abs(qvel) < 100).all(axis=1)
    return calm & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)


def _walker_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2.0) & (np.abs(qpos[:, 2]) < 1.0)


def _ant_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    return (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1.0) & np.isfinite(qvel).all(axis=1)


@dataclass(frozen=True)
class Robot:
    control_cost: float
    reset_noise: float
    heights: tuple[float, float] | None = None
    gaussian_velocity: bool = False
    hidden_positions: int = 1
    velocity_limit: float | None = None
    stands: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """A robot that can fall earns 1 a step until it does, and its episode ends there."""


ROBOTS = {
    "HalfCheetah-v5": Robot(control_cost=0.1, reset_noise=0.1, heights=(-0.7, 0.6), gaussian_velocity=True),
    "Hopper-v5": Robot(control_cost=1e-3, reset_noise=5e-3, velocity_limit=10, stands=_hopper_stands),
    "Walker2d-v5": Robot(
        control_cost=1e-3, reset_noise=5e-3, heights=(0.6, 2.0), velocity_limit=10, stands=_walker_stands
    ),
    "Swimmer-v5": Robot(control_cost=1e-4, reset_noise=0.1, hidden_positions=2),
    "Ant-v5": Robot(control_cost=0.5, reset_noise=0.1, gaussian_velocity=True, hidden_positions=2, stands=_ant_stands),
}


class MujocoEngine:
    persistent = False

    def __init__(self, model: mujoco.MjModel, frame_skip: int, robot: Robot, threads: int, count: int) -> None:
        self.model, self.frame_skip, self.robot = model, frame_skip, robot
        self.dt = self.model.opt.timestep * self.frame_skip
        self.batch = Batch(self.model, count, min(threads, count), self.persistent)
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.never = np.zeros(count, bool)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.batch.reset(slots, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for slot, seed in zip(slots, seeds, strict=True):
            self._start(slot, np.random.default_rng(seed))
        self.batch.forward(slots)
        return self._observe()[slots]

    def _start(self, slot: int, rng: np.random.Generator) -> None:
        noise, model = self.robot.reset_noise, self.model
        self.qpos[slot] += rng.uniform(-noise, noise, model.nq)
        gaussian = self.robot.gaussian_velocity
        self.qvel[slot] = noise * rng.standard_normal(model.nv) if gaussian else rng.uniform(-noise, noise, model.nv)

    def _advance(self, actions: np.ndarray) -> None:
        self.ctrl[:] = actions
        self.batch.step(nstep=self.frame_skip)

    def step(self, actions: np.ndarray) -> Outcome:
        before = self._distance()
        self._advance(actions)
        reward = (self._distance() - before) / self.dt - self._costs(actions)
        if self.robot.stands is None:
            return Outcome(self._observe(), reward, self.never, self.never)
        stands = self.robot.stands(self.qpos, self.qvel)
        return Outcome(self._observe(), reward + stands, ~stands, self.never)

    def _distance(self) -> np.ndarray:
        return self.qpos[:, 0].copy()

    def _costs(self, actions: np.ndarray) -> np.ndarray:
        return self.robot.control_cost * np.vecdot(actions, actions)

    def _observe(self) -> np.ndarray:
        limit = self.robot.velocity_limit
        velocity = self.qvel if limit is None else self.qvel.clip(-limit, limit)
        return np.concatenate([self.qpos[:, self.robot.hidden_positions :], velocity], axis=1, dtype=np.float32)

    def close(self) -> None:
        """The batch's threads end with it."""


class AntEngine(MujocoEngine):
    """Ant also observes, and is penalised for, the forces on its bodies, which a batch's step does not compute."""

    persistent = True
    CONTACT_COST = 5e-4

    def __init__(self, model: mujoco.MjModel, frame_skip: int, robot: Robot, threads: int, count: int) -> None:
        super().__init__(model, frame_skip, robot, threads, count)
        self.xpos, self.scratch = self.batch.bind("xpos"), mujoco.MjData(self.model)
        self.forces = np.zeros((count, self.model.nbody, 6))

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self.forces[slots] = 0
        return super().reset(slots, seeds)

    def _distance(self) -> np.ndarray:
        return self.xpos[:, 1, 0].copy()

    def _costs(self, actions: np.ndarray) -> np.ndarray:
        for slot, forces in enumerate(self.forces):
            mujoco.mj_rnePostConstraint(self.model, self.batch.get_data(slot, self.scratch))
            forces[:] = self.scratch.cfrc_ext
        self.forces.clip(-1, 1, out=self.forces)
        return super()._costs(actions) + self.CONTACT_COST * np.square(self.forces).sum(axis=(1, 2))

    def _observe(self) -> np.ndarray:
        forces = self.forces[:, 1:].reshape(len(self.forces), -1)
        return np.concatenate([super()._observe(), forces], axis=1, dtype=np.float32)


def running_reward(model: mujoco.MjModel, robot: Robot) -> Formula:
    """The reward without its constant. The speed after a step stands in for the unobserved mean over it."""
    speed, forces = model.nq - robot.hidden_positions, model.nq + model.nv - robot.hidden_positions

    def reward(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        contact = AntEngine.CONTACT_COST * np.square(next_obs[:, forces:]).sum(axis=1)
        return next_obs[:, speed] - robot.control_cost * np.vecdot(actions, actions) - contact

    return reward


def paint_robot(
    model: mujoco.MjModel, frame_skip: int, robot: Robot, obs: np.ndarray, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Where the robot stands is not observed, so that comes from adding up its speed."""
    hidden, posed = robot.hidden_positions, model.nq - robot.hidden_positions
    travelled = obs[:, posed : posed + hidden].cumsum(axis=0) * model.opt.timestep * frame_skip
    model = copy(model)
    model.vis.quality.offsamples = 0
    try:
        renderer, data = mujoco.Renderer(model, IMAGE_SIDE, IMAGE_SIDE), mujoco.MjData(model)
    except Exception as error:  # each graphics library has its own
        raise cannot_render(error) from error
    with renderer:
        for row in rows:
            # The floor is finite and its pattern repeats, so a long run starts over.
            data.qpos = np.concatenate([np.fmod(travelled[row], FLOOR_PERIOD), obs[row, :posed]])
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, "track")
            renderer.scene.flags[[mujoco.mjtRndFlag.mjRND_SHADOW.value, mujoco.mjtRndFlag.mjRND_REFLECTION.value]] = 0
            yield renderer.render()


def mujoco_task(settings: WrappedEnv, threads: int) -> Task:
    if settings.id not in ROBOTS:
        raise unknown("batched robot (for others use env=gym)", settings.id, ROBOTS)
    robot = ROBOTS[settings.id]
    # Workers import this module too, for its handler of warnings.
    task = gym_task(GymEnv(**vars(settings), terminates=robot.stands is not None), threads, [__name__])
    task = replace(task, body=settings.id)
    if not task.standard:  # only gymnasium knows what they change
        return task
    with gym.make(settings.id) as env:
        model, frame_skip = env.get_wrapper_attr("model"), env.get_wrapper_attr("frame_skip")
    engine = AntEngine if settings.id == "Ant-v5" else MujocoEngine
    return replace(
        task,
        heights=robot.heights,
        paint=partial(paint_robot, model, frame_skip, robot),
        true_reward=running_reward(model, robot),
        make_engine=partial(engine, model, frame_skip, robot, threads),
    )
