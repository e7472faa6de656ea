"""Screens: a second copy of an environment that follows the same seed and actions, and can be looked at."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np

from rlx.core.errors import InputError
from rlx.envs import spaces


def _angles_and_speeds(joints: int, obs: np.ndarray) -> np.ndarray:
    """Each angle is observed as a cosine and a sine."""
    angles: np.ndarray = np.arctan2(obs[1 : 2 * joints : 2], obs[: 2 * joints : 2])
    return np.concatenate([angles, obs[2 * joints :]])


STATE_OF_OBSERVATION: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "CartPole-v1": np.asarray,
    "MountainCar-v0": np.asarray,
    "MountainCarContinuous-v0": np.asarray,
    "Pendulum-v1": partial(_angles_and_speeds, 1),
    "Acrobot-v1": partial(_angles_and_speeds, 2),
}
"""The classic tasks can be posed from an observation, so even recorded episodes can be drawn."""


class GymScreen:
    def __init__(self, make_env: Callable[..., gym.Env]) -> None:
        self.env = make_env(render_mode="rgb_array")

    def reset(self, seed: int) -> None:
        self.env.reset(seed=seed)

    def step(self, action: np.ndarray) -> None:
        self.env.step(spaces.native_actions(self.env.action_space, action[None])[0])

    def image(self) -> np.ndarray:
        try:
            return np.asarray(self.env.render())
        except Exception as error:  # each renderer has its own
            raise cannot_render(error) from error

    def close(self) -> None:
        self.env.close()


class AtariScreen:
    """The game at its own size and in colour."""

    def __init__(self, game: str) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self.envs = AtariVectorEnv(game, 1, num_threads=1, img_height=210, img_width=160, grayscale=False, stack_num=1)

    def reset(self, seed: int) -> None:
        self.obs = self.envs.reset(seed=np.array([seed]))[0]

    def step(self, action: np.ndarray) -> None:
        self.obs = self.envs.step(np.array([action], np.int64))[0]

    def image(self) -> np.ndarray:
        return self.obs[0, 0]

    def close(self) -> None:
        self.envs.close()


def paint_classic(
    make_env: Callable[..., gym.Env], name: str, obs: np.ndarray, rows: np.ndarray
) -> Iterator[np.ndarray]:
    with closing(GymScreen(make_env)) as screen:
        screen.reset(0)
        for row in rows:
            screen.env.unwrapped.state = STATE_OF_OBSERVATION[name](obs[row])  # type: ignore[attr-defined]
            yield screen.image()


def _sketch_lander(obs: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """At gymnasium's scale. The hills are not observed, so the ground is flat."""
    from PIL import Image, ImageDraw

    hull = np.array([-14 + 17j, -17, -17 - 10j, 17 - 10j, 17, 14 + 17j])
    legs = np.array([[-12 - 8j, -24 - 18j], [12 - 8j, 24 - 18j]])
    for x, y, _, _, angle, *_ in obs[rows]:
        image = Image.new("RGB", (600, 400))
        pen, centre = ImageDraw.Draw(image), 300 * (1 + x) + 1j * (118 + 200 * y)
        pen.rectangle([0, 300, 600, 400], "white")
        for flag in (240, 360):
            pen.line([flag, 300, flag, 250], "white", 2)
            pen.polygon([flag, 250, flag, 260, flag + 25, 255], "gold")
        for part in (hull, *legs):
            points = [(each.real, 400 - each.imag) for each in centre + part * np.exp(1j * angle)]
            pen.polygon(points, "mediumpurple") if part is hull else pen.line(points, "mediumpurple", 4)
        yield np.asarray(image)


SKETCHES = {"LunarLander-v3": _sketch_lander}
"""Rough images from observations, for recordings that cannot be replayed."""


def cannot_render(error: Exception) -> InputError:
    reason = (str(error).splitlines() or [type(error).__name__])[0][:100]
    return InputError(
        f"the environment cannot be drawn here ({reason}). Without a display, MuJoCo needs OSMesa or EGL: "
        "on Debian or Ubuntu, `apt install libosmesa6`, and leave MUJOCO_GL unset or set it to osmesa."
    )
