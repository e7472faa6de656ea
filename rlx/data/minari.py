"""Minari data sets, through Minari's own library."""

import json
import os
from pathlib import Path

import numpy as np
from gymnasium import spaces as gym_spaces

from rlx.core.arrays import open_hdf5
from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError, reading
from rlx.core.limits import check_file, check_size
from rlx.data.fields import Request
from rlx.data.raw import Raw, from_episodes
from rlx.envs import spaces
from rlx.envs.task import Task
from rlx.store.files import read_json, visible_files


def local_dataset(dataset_id: str) -> Path:
    """Where Minari keeps a data set that is already on this machine. Its own lookup would create folders."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / dataset_id


def read_minari(folder: Path, request: Request) -> Raw:
    from minari.dataset.minari_storage import MinariStorage

    data = folder / "data" if (folder / "data").is_dir() else folder
    for path in visible_files(data):
        check_file(path)
        if path.suffix == ".hdf5":
            with open_hdf5(path):
                pass  # Minari reads its arrays whole, whatever size they declare
    metadata = read_json(data / "metadata.json")
    if not {"observation_space", "action_space"} <= set(metadata):
        # Minari would find them by importing and running whatever environment the file names.
        raise InputError(f"{data / 'metadata.json'} does not state its spaces. Save the set with a current Minari.")
    with reading(folder):
        storage = MinariStorage.read(data)
        observed, acted = storage.observation_space, storage.action_space
        step_bytes = gym_spaces.flatdim(observed) * (1 if spaces.is_image(observed) else 4)
        check_size(folder, storage.total_steps * (8 if isinstance(observed, gym_spaces.Discrete) else step_bytes))
        # The file's Dict may have its keys in another order than the task's, so its parts are matched by name.
        wanted = request.task and isinstance(request.task.native_spaces[0], gym_spaces.Dict)
        named = isinstance(observed, gym_spaces.Dict) and (wanted or request.obs_keys)
        episodes = list(storage.get_episodes(range(storage.total_episodes)))
        for episode in episodes:
            episode["actions"] = spaces.working_actions(acted, episode["actions"])
            if not named:
                episode["observations"] = spaces.convert_observations(observed, episode["observations"])
        raw = from_episodes(folder, episodes, request)
        raw.env_id = json.loads(metadata.get("env_spec") or "{}").get("id", metadata.get("rlx_env"))
    raw.converted = True
    return raw


def write_minari(folder: Path, demonstrations: Demonstrations, task: Task, dataset_id: str) -> None:
    """Images are stored without loss, where Minari's default is JPEG."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    episodes, rewards = demonstrations.episodes, demonstrations.rewards
    if episodes.actions is None or episodes.final_observations is None or rewards is None:
        raise InputError("Minari needs actions, rewards and each episode's last observation. Write an .npz instead.")
    storage = MinariStorage.new(folder / "data", task.observation_space, task.action_space, jpeg_encoding=False)
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, "rlx_env": task.name})
    for index, length in enumerate(episodes.lengths):
        rows, last = slice(*episodes.offsets[index : index + 2]), np.arange(length) == length - 1
        buffer = EpisodeBuffer(
            observations=np.concatenate([episodes.observations[rows], episodes.final_observations[index][None]]),
            actions=episodes.actions[rows],
            rewards=list(rewards[rows]),
            terminations=list(last & episodes.terminated[index]),
            truncations=list(last & ~episodes.terminated[index]),
        )
        storage.update_episodes([buffer])
