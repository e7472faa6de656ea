"""Run folders written by hand, with as much in them as a report reads."""

import json
from pathlib import Path

import numpy as np

SCALE = {"demo_return": 100.0, "random_return": -100.0}


def write_run(algo, env="a", seed=0, returned=50.0, *, folder=None, settings=None, result=None, rows=None):
    """`returned=None` is a task with no true reward. The default curve rises to the return."""
    path = Path(folder or f"outputs/{env}/{algo}/default", f"seed_{seed}")
    path.mkdir(parents=True)
    given = {"algo": algo, "algo.name": algo, "env": "gym", "env.id": env, "seed": seed, "steps": None, "demos": None}
    manifest = {"format_version": 2, "stage": "train", "settings": given | (settings or {}), "inputs": {}}
    scored = {} if returned is None else {"return_mean": returned, "normalized_score": (returned + 100) / 200, **SCALE}
    ended = {"run": str(path), "algo": algo, "steps": 1000, "seconds": 10.0} | scored | (result or {})
    if rows is None:
        shares = np.linspace(0.1, 1, 10)
        rows = [{"step": ended["steps"] * each, "seconds": ended["seconds"] * each} for each in shares]
        for row, share in zip(rows, shares, strict=True):
            row |= {} if returned is None else {"eval_return": -100 + (returned + 100) * share**0.5}
            row |= {"imitation_gap": ended["imitation_gap"] / share**0.5} if "imitation_gap" in ended else {}
    (path / "manifest.json").write_text(json.dumps(manifest))
    (path / "result.json").write_text(json.dumps(ended))
    (path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
