"""Which VecNormalize file belongs to a zip.

A zip holds no statistics, only `_last_obs`, the last observations as its policy saw them, and `_last_original_obs`.
PPO and A2C set the second only under VecNormalize, and only at the start. Off-policy learners always set it: under
VecNormalize to the raw form of the first, and otherwise to the observations of one step earlier.
"""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file
from rlx.rl.sb3_zip import Zip, by_key, unpickle

NAMED, NONE = ".vecnormalize.pkl", ".unnormalized"
"""What replaces a zip's suffix, in the files by which a user says which normaliser it has, or that it has none."""
NORMALIZER_WORD = re.compile(r"[._-]?(vec[_-]?)?norm(ali[sz](e|er|ation))?(?![a-z])", re.IGNORECASE)
DRIFT = 0.25
"""In SDs, how far a normaliser that was saved later than its zip is taken to move an observation."""

type Batch = dict[str, np.ndarray]


class Normalizer:
    def __init__(self, path: Path) -> None:
        self.path = path
        check_file(path)
        with reading(path, "Is it a file that VecNormalize saved?"):
            saved = unpickle(path.read_bytes(), path).state
            moments = {key: rms.state for key, rms in by_key(saved["obs_rms"] if saved["norm_obs"] else None).items()}
            self.means = {key: np.asarray(each["mean"]) for key, each in moments.items()}
            self.spreads = {key: np.sqrt(np.asarray(each["var"]) + saved["epsilon"]) for key, each in moments.items()}
            self.limit = float(saved["clip_obs"])
            self.last_raw = {key: np.asarray(array) for key, array in by_key(saved.get("old_obs")).items()}
            counters = list(moments.values()) or [saved["ret_rms"].state]
            self.steps = counters[0]["count"] if saved["training"] else np.inf
            """How many observations it has seen, unless it had stopped counting."""

    def fits(self, archive: Zip) -> bool:
        shapes = {key: space.shape for key, space in archive.parts("observation_space").items()}
        return all(shapes.get(key) == mean.shape for key, mean in self.means.items())

    def __call__(self, raw: Batch) -> Batch:
        standardized = {key: (raw[key] - mean) / self.spreads[key] for key, mean in self.means.items()}
        return raw | {key: values.clip(-self.limit, self.limit) for key, values in standardized.items()}

    def gap(self, raw: Batch, seen: Batch) -> float:
        """The RMS difference between `seen` and what it makes of `raw`."""
        keys = list(self.means or seen)
        if not seen or any(key not in raw or key not in seen or raw[key].shape != seen[key].shape for key in keys):
            return np.inf
        made = self(raw)
        return np.sqrt(np.mean(np.hstack([np.ravel(made[key].astype(float) - seen[key]) ** 2 for key in keys])))

    def made(self, archive: Zip) -> bool:
        """Whether it turns saved raw observations into the very ones that the policy last saw, as no other would."""
        seen = archive.arrays("_last_obs")
        return min(self.gap(raw, seen) for raw in (self.last_raw, archive.arrays("_last_original_obs"))) < 1e-5


def find_normalizer(path: Path) -> Path | None:
    """The zip's own VecNormalize file, or None if it has none. A doubt that the files cannot settle is refused."""
    if path.with_suffix(NAMED).exists():
        return path.with_suffix(NAMED)
    archive = Zip(path)
    needed = _needs_one(archive)
    if needed is False or path.with_suffix(NONE).exists():
        return None
    files, readable = _files_beside(path), []
    for file in files:
        with suppress(InputError):  # it is reported below, if it could be this zip's
            readable.append(Normalizer(file))
    own = [each.path for each in readable if each.made(archive)]
    own += [file for file in files if _named_for(file, path.parent) == path.stem]
    if own:
        return own[0]
    others = []
    for other in set(path.parent.glob("*.zip")) - {path} if files else ():
        with suppress(InputError):
            others.append(Zip(other))
    verdicts = {file: _is_own(file, archive, needed, others) for file in files}
    possible = [file for file in files if verdicts[file] is not False]
    if len(possible) == 1 and verdicts[possible[0]]:
        return possible[0]
    if not possible and not needed:
        return None
    problem = "was trained with VecNormalize, but its own normaliser is not beside it"
    if possible:
        names = ", ".join(str(file.relative_to(path.parent)) for file in possible[:3])
        problem = f"may have been trained with a normaliser beside it ({names}), but nothing shows that it was"
    raise InputError(
        f"{path} {problem}. Save or copy its own as {path.with_suffix(NAMED)}. "
        f"If its observations were not normalised, make an empty file {path.with_suffix(NONE)}."
    )


def _needs_one(archive: Zip) -> bool | None:
    """None where the zip does not show. For PPO and A2C, True may mean that only the rewards were normalised."""
    if archive.exported:
        return False
    seen, raw = archive.arrays("_last_obs"), archive.arrays("_last_original_obs")
    if archive.on_policy and not raw and archive.steps and "_last_original_obs" in archive.data:
        return False
    # VecNormalize hands on float32, whatever it was given.
    keys = [key for key in seen if seen[key].dtype == np.float32 or archive.before_1_0]
    if seen and not keys:
        return False
    if archive.on_policy and raw:
        return True
    if not (seen and raw):
        return None
    if all(np.array_equal(seen[key], raw[key]) for key in keys):
        return False
    parts = archive.parts("observation_space")
    escaped = any(_within(raw[key], parts[key]) and not _within(seen[key], parts[key], 1) for key in keys)
    return True if escaped or _recast(seen, raw) else None


def _recast(seen: Batch, raw: Batch) -> bool:
    return any(seen[key].dtype != raw[key].dtype for key in seen)


def _within(batch: np.ndarray, space: spaces.Space, slack: float = 0) -> bool:
    """`slack` is in tenths of the range, since environments do overstep their bounds a little."""
    if not isinstance(space, spaces.Box) or batch.shape[1:] != space.shape:
        return True
    low, high = space.low.astype(float), space.high.astype(float)
    margin = slack * np.nan_to_num(high - low, posinf=0) / 10
    return bool(np.all((batch >= low - margin) & (batch <= high + margin)))


def _files_beside(path: Path) -> list[Path]:
    """Pickles that name or hold a VecNormalize, and those in the RL Zoo's subfolders."""
    found = [file for file in path.parent.glob("*/vecnormalize.pkl") if not any(file.parent.glob("*.zip"))]
    for file in path.parent.glob("*.pkl"):
        with suppress(OSError), file.open("rb") as stream:
            if b"VecNormalize" in stream.read(256) or re.search("vec_?normalize", file.name, re.IGNORECASE):
                found.append(file)
    return sorted(found)


def _named_for(file: Path, folder: Path) -> str:
    """The stem of the zip whose name a normaliser carries; "" for a name such as vec_normalize.pkl."""
    if file.with_suffix(".zip").exists():
        return file.stem
    if file.parent != folder:
        return file.parent.name
    return NORMALIZER_WORD.sub("", file.stem).strip("._-")


def _is_own(file: Path, archive: Zip, needed: bool | None, others: list[Zip]) -> bool | None:
    """For a normaliser that is neither proven to be the zip's nor named for it. None if it cannot be told."""
    checkpoint = re.search(r"_(\d+)_steps$", file.stem)
    if checkpoint and int(checkpoint[1]) != archive.steps:
        return False
    # The zips of one training run, such as its best and its last, share a normaliser, as in the RL Zoo.
    started = archive.data.get("start_time")
    strangers = [other for other in others if not (archive.steps and other.data.get("start_time") == started)]
    name = _named_for(file, archive.path.parent)
    if any(name == other.path.stem for other in strangers):
        return False
    normalizer = Normalizer(file)
    if not normalizer.fits(archive) or any(normalizer.made(other) for other in strangers):
        return False
    if any(normalizer.made(other) or name == other.path.stem for other in others):
        return True
    seen, raw = archive.arrays("_last_obs"), archive.arrays("_last_original_obs")
    # Its own has seen every step. Had it seen no more by the end of training, it would have been proven.
    ended = bool(seen) and archive.data.get("_current_progress_remaining", 1) <= 0
    if archive.steps and normalizer.steps < archive.steps + archive.data.get("n_envs", 1) * (1.5 if ended else -0.5):
        return False
    # One for rewards alone is not that of a zip whose observations were changed, or may have been.
    if seen and raw and not normalizer.means and (not archive.on_policy or _recast(seen, raw)):
        return False
    if seen and raw and not archive.on_policy:
        # Is what the policy saw nearer to the normalised observations, or to the raw ones a step on?
        if_normalized, if_raw = normalizer.gap(raw, seen), normalizer.gap(raw, normalizer(seen))
        if if_normalized < min(DRIFT, if_raw / 4):
            return True
        if not needed:
            return False if if_raw < if_normalized / 4 else None
    needs = {other: _needs_one(other) for other in strangers}
    rivals = (need is not False and _is_own(file, other, need, []) is not False for other, need in needs.items())
    return None if any(rivals) else True
