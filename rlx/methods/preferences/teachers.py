"""Teachers that answer at once: the oracle, and a user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlx.core import plugins
from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError, RlxError
from rlx.data.questions import CHOICES, Choice
from rlx.methods.preferences.clips import Clip

type Teacher = Callable[[Clip, Clip, Demonstrations, np.random.Generator], Choice]

RESUME = "The answers so far are saved; mend it and repeat the command."


def oracle(mistakes: float) -> Teacher:
    """This is the one place where the true reward is read."""

    def compare(left: Clip, right: Clip, recorded: Demonstrations, rng: np.random.Generator) -> Choice:
        lead = left.true_return(recorded) - right.true_return(recorded)
        return "tie" if abs(lead) < 1e-9 else "left" if (lead > 0) != (rng.random() < mistakes) else "right"

    return compare


def scripted(name: str) -> Teacher:
    function = plugins.lookup("teacher", name)

    def compare(left: Clip, right: Clip, recorded: Demonstrations, rng: np.random.Generator) -> Choice:
        try:
            choice = function(_arrays(left), _arrays(right))
        except Exception as error:
            raise RlxError(f"the teacher {name} raised {type(error).__name__}: {error}. {RESUME}") from error
        if not isinstance(choice, str) or choice not in CHOICES:
            raise InputError(f"the teacher {name} returned {choice!r:.60}, not one of {', '.join(CHOICES)}. {RESUME}")
        return choice

    return compare


def _arrays(clip: Clip) -> dict[str, Any]:
    steps = clip.steps.transitions(np.arange(clip.end - clip.start))
    return dict(zip(("observations", "actions", "next_observations", "terminated"), vars(steps).values(), strict=True))
