"""Independent random streams, each a function of the run's seed and a position.

Nothing carries generator state from one round to the next, so a resumed run needs none to repeat itself exactly.
"""

import zlib

import numpy as np


def stream(seed: int, purpose: str, position: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), position])


def derive_seed(seed: int, purpose: str, position: int = 0) -> int:
    """A seed for a library. It is below 2**30 so that consecutive ones still fit ALE's signed 32 bits."""
    return int(stream(seed, purpose, position).integers(2**30))
