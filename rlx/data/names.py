"""What people call things in their files. Every reader takes its vocabulary from here."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

FIELDS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act", "acs"),
    "rewards": ("rewards", "reward", "rews", "rew", "next.reward"),
    "next_observations": (
        *("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
        *("obs_next", "state_next", "new_obs", "new_state"),
    ),
}
FLAGS = {
    "terminated": ("terminated", "terminations", "termination", "terminateds", "is_terminated"),
    "terminals": ("terminals", "terminal", "is_terminal"),
    "dones": ("dones", "done", "is_done", "episode_done"),
    "stops": ("next.done",),
    "timeouts": (
        *("timeouts", "timeout", "time_out", "truncated", "truncations", "truncation", "truncateds", "is_truncated"),
        *("time_limit.truncated", "next.truncated"),
    ),
}
"""`terminated` is Gymnasium's word, and exact. `terminals` often, and `dones` always, marks time limits too.
`stops` marks a success or the end of a recording, as in LeRobot and robomimic."""
LOOSE_FLAGS = ("terminals", "dones")
MARKS = {
    "starts": ("episode_starts", "episode_start", "is_first"),
    "ends": ("episode_terminals", "episode_end", "is_last"),
}
SPELLINGS = FIELDS | FLAGS | MARKS

_NUMBER = r"(_?(id|ids|idx|index|indices|i|n|no|nr|num|number|name|label|key|uuid|#))"


def _numbering(things: str) -> re.Pattern[str]:
    return re.compile(rf"((i|n|no|nr|num|id|#)_)?({things}){_NUMBER}?")


EPISODE = _numbering("episodes?|ep|eps(?=.)|epi|trajector(y|ies)|traj|rollout|demo|demonstration")
TRIAL = _numbering("trial|game|attempt|clip|flight|recording|run")
"""Other words for an episode. Beside one of the first, they group episodes."""
SOURCE = _numbering("env|environment|worker|session|seed|participant|subject|user")
POLICY = _numbering("polic(y|ies)|agent|player|model|checkpoint|file")
STEP = _numbering("(ep_|episode_)?(step|time_?step)|step_in_episode|step_count|frame|t")
NAME = re.compile(r"names?|label|id|identifier|uuid|(?!feature).+_(id|name|uuid)")
ROW = re.compile(rf"|unnamed:_\d+(\.\d+)?|level_\d|__index_level_\d__|index|idx|no|nr|number|#|row{_NUMBER}?")
RETURN = re.compile(
    r"(?!feature)(.+[_/.](?=returns?))?((ep|episode|episodic|total|true|env|gt|ground_truth|cumulative|cum|sum|sum_of|final|mean|avg|average|raw"
    r"|(un)?discounted|normali[sz]ed)[_/.]?)*(returns?|rets?|rewards?|rews?|scores?)(_(sum|total|mean|true))?"
)
TOTAL = re.compile(r"(grand_|sub_?|row_)?(totals?|sum)")
SUMMARY = re.compile(rf"{TOTAL.pattern}|mean|average|avg|median|std|sd|stdev|std_dev|min|max|minimum|maximum|count")
ASIDE = re.compile(
    r"rank|ranking|date|datetime|time_?stamp|created(_at)?|split|fold|notes?|comments?|remarks?|returns?_(std|min|max)"
)
BOOKKEEPING = (EPISODE, TRIAL, SOURCE, POLICY, NAME, ROW, RETURN, TOTAL, ASIDE)


def plain(name: object) -> str:
    """A name in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", str(name).strip().casefold())


def is_a(name: str, *kinds: re.Pattern[str]) -> bool:
    """Units and punctuation aside, as in `Episode no.` or `Return (points)`."""
    bare = re.sub(r"(?<=.)_?(\(.*\)|\[\D*\])$|[.:]$", "", name)
    return any(kind.fullmatch(each) for kind in kinds for each in (bare, bare.replace(".", "_")))


def spelled(available: Iterable[str], field: str) -> str | None:
    """The file's own name for one of the standard fields."""
    found = {plain(key).replace("_", ""): key for key in available}
    return next((found[key] for each in SPELLINGS[field] if (key := each.replace("_", "")) in found), None)


def part_name(key: object, field: str) -> str | None:
    """`speed`, for an array named `obs/speed`, `obs_speed` or `observation.speed`."""
    match = re.fullmatch(rf"(?:{'|'.join(FIELDS[field])})[/._](?!next)(.+)", plain(key))
    return match[1] if match else None


@lru_cache(maxsize=1024)
def field_of(key: object) -> str | None:
    """The standard field that an array is, or is a part of."""
    whole = (field for field in SPELLINGS if spelled([str(key).split("/")[0]], field))
    return next(whole, None) or next((field for field in FIELDS if field != "rewards" and part_name(key, field)), None)


def natural(name: object) -> str:
    """Sorts episode_2 before episode_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


def label(value: object) -> str:
    """An episode's name. Floats write the number 3 as 3.0, and `numpy.savetxt` as 3.000e+00."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    if re.fullmatch(r"\d+[.,]0+|\d([.,]\d+)?[eE]\+\d\d", text) and (number := Decimal(text.replace(",", "."))) == int(
        number
    ):
        return str(int(number))
    return text


def listed(names: Sequence[str], most: int = 8) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ..., {names[-1]} ({len(names):,} in all)"
