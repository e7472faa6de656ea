"""The transfer tasks of Fu, Luo and Levine (2018): pairs that share a reward and differ in their dynamics."""

from collections.abc import Iterator
from functools import partial
from importlib import resources

import mujoco
import numpy as np
from gymnasium import spaces

from rlx.envs.mujoco import AntEngine, MujocoEngine, Robot, paint_robot, running_reward
from rlx.envs.settings import TransferEnv
from rlx.envs.task import Formula, Outcome, Task

FRAME_SKIP, PIXELS_PER_METRE = 5, 500

MAZE, ARENA, START, GOAL, BARRIER_Y = "point maze", (-0.1, 0.6), (0.3, 0.0), (0.3, 0.5), 0.3
BARRIERS = {"PointMazeLeft": (-0.1, 0.4), "PointMazeRight": (0.2, 0.6)}
"""Where along x each barrier starts and ends."""
BALL = Robot(control_cost=1e-3, reset_noise=0.01)

ANT = Robot(control_cost=0.01, reset_noise=0.1, gaussian_velocity=True, hidden_positions=2)
WEAK_LEGS = ("3", "4")


def maze_walls(name: str) -> list[tuple[float, float, float, float]]:
    """Each from one (x, y) to another."""
    (low, high), (left, right) = ARENA, BARRIERS[name]
    sides = [(low, edge, high, edge) for edge in ARENA] + [(edge, low, edge, high) for edge in ARENA]
    return [*sides, (left, BARRIER_Y, right, BARRIER_Y)]


def maze_model(name: str) -> mujoco.MjModel:
    walls = "".join(
        f'<geom type="capsule" size="0.02" fromto="{x} {y} 0 {to_x} {to_y} 0"/>'
        for x, y, to_x, to_y in maze_walls(name)
    )
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="0.01" gravity="0 0 0" integrator="Euler"/>
          <default><joint type="slide" damping="1"/><geom condim="1"/><motor ctrlrange="-1 1"/></default>
          <worldbody>
            {walls}
            <body pos="{START[0]} {START[1]} 0">
              <joint name="x" axis="1 0 0"/><joint name="y" axis="0 1 0"/>
              <geom size="0.03" density="1000"/>
            </body>
          </worldbody>
          <actuator><motor joint="x"/><motor joint="y"/></actuator>
        </mujoco>""")


def maze_reward(obs: np.ndarray, actions: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return -np.linalg.norm(obs[:, :2] - GOAL, axis=1) - BALL.control_cost * np.vecdot(actions, actions)


class MazeEngine(MujocoEngine):
    """The ball observes its position alone."""

    def _start(self, slot: int, rng: np.random.Generator) -> None:
        self.qvel[slot] = rng.uniform(-self.robot.reset_noise, self.robot.reset_noise, 2)

    def step(self, actions: np.ndarray) -> Outcome:
        obs = self._observe()
        self._advance(actions)
        next_obs = self._observe()
        return Outcome(next_obs, maze_reward(obs, actions, next_obs), self.never, self.never)

    def _observe(self) -> np.ndarray:
        position = np.zeros((len(self.qpos), 3), np.float32)
        position[:, :2] = self.qpos + START
        return position


def paint_maze(name: str, obs: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    from PIL import Image, ImageDraw

    def pixel(x: float, y: float) -> tuple[float, float]:
        return PIXELS_PER_METRE * (x - ARENA[0] + 0.05), PIXELS_PER_METRE * (ARENA[1] + 0.05 - y)

    maze = Image.new("RGB", (round(PIXELS_PER_METRE * (ARENA[1] - ARENA[0] + 0.1)),) * 2, "white")
    for wall in maze_walls(name):
        ImageDraw.Draw(maze).line([pixel(*wall[:2]), pixel(*wall[2:])], "dimgrey", round(0.04 * PIXELS_PER_METRE))
    ImageDraw.Draw(maze).circle(pixel(*GOAL), 0.04 * PIXELS_PER_METRE, "lightgreen")
    for row in rows:
        image = maze.copy()
        ImageDraw.Draw(image).circle(pixel(*obs[row, :2]), 0.03 * PIXELS_PER_METRE, "royalblue")
        yield np.asarray(image)


def ant_spec(disabled: bool) -> mujoco.MjSpec:
    """Gymnasium's ant with weaker motors and more grip. Disabled, its hind legs are half as long and nearly limp."""
    spec = mujoco.MjSpec.from_string((resources.files("gymnasium") / "envs/mujoco/assets/ant.xml").read_text())
    for geom in spec.geoms:
        geom.friction[0] = 1.5
    for motor in spec.actuators:
        motor.gear[0] = 1 if disabled and motor.target.endswith(WEAK_LEGS) else 30
    for leg in WEAK_LEGS if disabled else ():
        thigh = spec.body(f"aux_{leg}")
        (shin,) = thigh.bodies
        shin.pos /= 2
        for geom in (*thigh.geoms, *shin.geoms):
            geom.fromto /= 2
    return spec


class TransferAntEngine(AntEngine):
    """No episode ends early, but lying lower than 0.2 costs 1 a step."""

    def _costs(self, actions: np.ndarray) -> np.ndarray:
        return super()._costs(actions) + (self.qpos[:, 2] < 0.2)


def transfer_task(settings: TransferEnv, threads: int) -> Task:
    engine: type[MujocoEngine]
    reward: Formula
    if settings.id in BARRIERS:
        engine, model, body, horizon, observed = MazeEngine, maze_model(settings.id), MAZE, 100, 3
        robot, reward = BALL, maze_reward
    else:
        model = ant_spec(disabled=settings.id == "DisabledAnt").compile()
        engine, body, horizon, observed = TransferAntEngine, "Ant-v5", 500, 105
        robot, reward = ANT, running_reward(model, ANT)
    return Task(
        name=settings.id,
        observation_space=spaces.Box(-np.inf, np.inf, (observed,), np.float32),
        action_space=spaces.Box(-1, 1, (model.nu,), np.float32),
        horizon=horizon,
        make_engine=partial(engine, model, FRAME_SKIP, robot, threads),
        terminates=False,
        body=body,
        true_reward=reward,
        reward_plot="maze" if body == MAZE else None,
        paint=partial(paint_maze, settings.id) if body == MAZE else partial(paint_robot, model, FRAME_SKIP, robot),
    )
