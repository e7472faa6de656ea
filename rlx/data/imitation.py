"""The `imitation` library's files. Their `infos` hold pickles, and are never opened."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlx.core.arrays import from_arrow
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, check_size
from rlx.data.endings import endings_of
from rlx.data.fields import Request, as_flags, as_numbers, check_lengths
from rlx.data.raw import Raw, from_episodes
from rlx.store.files import read_json


def read_imitation_arrays(path: Path, archive: Mapping[str, np.ndarray]) -> Raw:
    """`indices` cut the actions; `obs` has one more row in each episode."""
    obs, actions = (as_numbers(path, name, archive[name]) for name in ("obs", "acts"))
    rewards = as_numbers(path, "rewards", archive["rews"]) if "rews" in archive else None
    check_lengths(path, {"acts": actions, "rews": rewards})
    offsets = np.concatenate([[0], archive["indices"], [len(actions)]]).astype(np.int64)
    count = len(offsets) - 1
    if len(obs) != len(actions) + count or (np.diff(offsets) < 1).any() or len(archive["terminal"]) != count:
        raise InputError(f"{path}: obs, acts, terminal and indices do not describe the same {count} episodes.")
    finals = offsets[1:] + np.arange(count)
    endings = endings_of({"terminals": as_flags(path, "terminal", archive["terminal"])}, count)
    return Raw(np.delete(obs, finals, axis=0), actions, rewards, offsets, endings, obs[finals])


def read_imitation_arrow(folder: Path, request: Request) -> Raw:
    import pyarrow as pa

    with reading(folder):
        shards = [folder / Path(entry["filename"]).name for entry in read_json(folder / "state.json")["_data_files"]]
        for shard in shards:
            check_file(shard)
        check_size(folder, sum(shard.stat().st_size for shard in shards))
        episodes = []
        for shard in shards:
            for batch in pa.ipc.open_stream(pa.memory_map(str(shard))):
                names = [name for name in ("obs", "acts", "rews") if name in batch.column_names]
                for row, terminal in enumerate(batch["terminal"].to_pylist()):
                    episodes.append(
                        {"terminal": terminal} | {name: from_arrow(batch[name][row].values) for name in names}
                    )
        return from_episodes(folder, episodes, request)
