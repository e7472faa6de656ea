"""Preferences that name evaluated policies. A judgement stays with the behaviour that was judged."""

import logging
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from rlx.data.preferences import read_preferences
from rlx.store.feature_cache import FeatureCache, Measured
from rlx.store.files import read_json, write_json

log = logging.getLogger(__name__)


def read_judgements(path: Path, cache: FeatureCache, names: list[str]) -> tuple[np.ndarray, dict[str, Measured]]:
    """Pairs of indices into the demonstrations' `names` and then the policies, which are only those that are named.

    A policy may have been trained further under its name. So the first time that a row is read, it is tied to the
    behaviour that was last evaluated before the file was saved.
    """
    history: dict[str, list[tuple[int, Measured]]] = defaultdict(list)
    for time, policy in cache.remembered():
        history[policy.name].append((time, policy))
    history = {name: seen for name, seen in history.items() if name not in names}
    policies = {policy.label: policy for seen in history.values() for _, policy in seen}
    shown = {label: label if len(history[each.name]) > 1 else each.name for label, each in policies.items()}
    known, count = [*names, *history, *(label for label in policies if shown[label] == label)], len(names)
    pairs, ledger = read_preferences(path, known, count), cache.named / "judged.json"
    tied: dict[str, str] = read_json(ledger) if ledger.exists() else {}
    size, repeats, saved, labels = len(tied), Counter[tuple[str, str]](), path.stat().st_mtime_ns, {}
    for row in np.flatnonzero((pairs >= count).any(axis=1)).tolist():
        better, worse = (known[index] for index in pairs[row])
        repeats[better, worse] += 1
        for side, name in enumerate((better, worse)):
            if name in history:
                judged = [policy for time, policy in history[name] if time <= saved] or [history[name][-1][1]]
                name = tied.setdefault(f"{better}\n{worse}\n{repeats[better, worse]}\n{side}", judged[-1].label)
            if pairs[row, side] >= count:
                labels[row, side] = name
    if len(tied) > size:
        write_json(ledger, tied)
    named = sorted(set(labels.values()), key=list(policies).index)
    for place, label in labels.items():
        pairs[place] = count + named.index(label)
    for label in named:
        if (latest := history[policies[label].name][-1][1].label) != label:
            log.info(f"{path} judged {label}, and that stands. To judge the policy as it is now, name it {latest}.")
    return pairs, {shown[label]: policies[label] for label in named}
