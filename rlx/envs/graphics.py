"""Choosing MuJoCo's graphics library, which it does for good when it is first imported."""

import ctypes.util
import os
import sys


def choose_graphics() -> None:
    """MuJoCo's own choice needs a display. Without one, draw in software."""
    headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if headless and ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")
