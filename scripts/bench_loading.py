"""`rlx demos` on large files of each format: time and peak memory, to show that both grow linearly.

usage: python scripts/bench_loading.py [arrays] [csv] [replays]
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from harness import fresh_folder, print_table, report_target, run_parts, run_rlx
from pyarrow import csv as arrow_csv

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
        table = pa.Table.from_pandas(pd.concat([*wide, pd.DataFrame(arrays)], axis=1), preserve_index=False)
        arrow_csv.write_csv(table, path, arrow_csv.WriteOptions(quoting_header="none"))
    return steps * (24 * 4 + 2)


def bare_read(path: Path) -> float:
    """The seconds that Arrow alone takes to parse a CSV, on every core and with the types given."""
    types = dict.fromkeys(pd.read_csv(path, nrows=1).select_dtypes("number"), pa.float32())
    started = time.monotonic()
    arrow_csv.read_csv(path, convert_options=arrow_csv.ConvertOptions(column_types=types))
    return time.monotonic() - started


def measure(*names: str) -> list[bool]:
    folder, rows, met = fresh_folder("loading"), [], []
    for name in names:
        steps = FILES[name]
        # Written by another process, because a child's peak memory starts from its parent's.
        megabytes = int(subprocess.check_output([sys.executable, __file__, folder / name, str(steps)])) / 2**20
        result = run_rlx("demos", f"demos={folder / name}", f"env={'beamrider' if 'jsonl' in name else 'halfcheetah'}")
        if "csv" in name:
            print(f"Arrow alone: {float(subprocess.check_output([sys.executable, __file__, folder / name])):.1f} s")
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
    return met


def arrays() -> list[bool]:
    return measure("1M.npz", "10M.npz", "1M.h5", "10M.h5")


def csv() -> list[bool]:
    return measure("1M.npz", "1M.csv")


def replays() -> list[bool]:
    return measure("200k.jsonl")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [file, steps] if Path(file).name in FILES:
            print(write(Path(file), int(steps)))
        case [file] if Path(file).name in FILES:
            print(bare_read(Path(file)))
        case names:
            run_parts([arrays, csv, replays], names)
