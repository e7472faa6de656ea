"""`rlx demos` on large files of each format: time and peak memory, to show that both grow linearly."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from harness import fresh_folder, print_table, report_target, run_rlx

from rlx.data.sources import BUNDLED

FILES = {"1M.npz": 10**6, "10M.npz": 10**7, "1M.h5": 10**6, "10M.h5": 10**7, "1M.csv": 10**6, "200k.jsonl": 200_000}


def write(path: Path, steps: int) -> int:
    """Write a file of about that many steps, and return the bytes of its arrays."""
    if path.suffix == ".jsonl":
        lines = (BUNDLED / "beam_rider.jsonl").read_text().splitlines()
        own_steps = sum(len(json.loads(line)["actions"]) for line in lines)
        copies = -(-steps // own_steps)
        path.write_text("\n".join(lines * copies))
        return copies * own_steps * 84 * 84
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.random((steps, 17), np.float32) - 0.5,
        "actions": rng.random((steps, 6), np.float32),
        "rewards": rng.random(steps, np.float32),
        "terminals": np.zeros(steps, bool),
        "timeouts": np.arange(steps) % 1000 == 999,
    }
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        wide = [pd.DataFrame(arrays.pop(name)).add_prefix(f"{name}_") for name in ("observations", "actions")]
        pd.concat([*wide, pd.DataFrame(arrays)], axis=1).to_csv(path, index=False)
    return steps * (24 * 4 + 2)


def main() -> None:
    folder, rows, met = fresh_folder("loading"), [], []
    for name, steps in FILES.items():
        # Written by another process, because a child's peak memory starts from its parent's.
        megabytes = int(subprocess.check_output([sys.executable, __file__, folder / name, str(steps)])) / 2**20
        result = run_rlx("demos", f"demos={folder / name}", f"env={'beamrider' if 'jsonl' in name else 'halfcheetah'}")
        (folder / name).unlink()
        rows.append(
            (
                name,
                f"{result['steps']:,}",
                *(f"{x:,.0f}" for x in (megabytes, result["peak_mb"])),
                f"{result['wall_seconds']:.1f}",
            )
        )
        if steps == 10**7:
            met.append(report_target(f"{name} memory over size", result["peak_mb"] / megabytes, 2, at_most=True))
        if "csv" in name:
            met.append(report_target(f"{name} MB", result["peak_mb"], 300, at_most=True))
            met.append(report_target(f"{name} seconds", result["wall_seconds"], 2, at_most=True))
        if "jsonl" in name:
            met.append(report_target(f"{name} GB", result["peak_mb"] / 1024, 2.5, at_most=True))
    shutil.rmtree(folder)
    print_table(["file", "steps", "arrays, MB", "peak MB", "seconds"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(write(Path(sys.argv[1]), int(sys.argv[2])))
    else:
        main()
