"""The keys that name what a method learns from, and the demonstrations that they lead to."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rlx.core.episodes import Demonstrations
from rlx.core.errors import InputError
from rlx.core.settings import Settings, one_of, within
from rlx.store.files import digest_path

if TYPE_CHECKING:
    from rlx.envs.task import Task

BUNDLED = Path(__file__).parent / "bundled"

type Skill = Literal["skilled", "ranked", "novice"]
"""The kind of demonstrations that suit a method."""


class Sources(Settings):
    demos: str | None
    demo_episodes: int | None = within(1)
    demo_stride: int = within(1)
    endings: str | None = one_of("terminated", "truncated")
    obs_keys: list[str] | None
    demo_mask: str | None
    ranking: str = one_of("return", "order")
    preferences: str | None
    features: str | None
    init: str | None
    reward: str | None
    reward_estimate: str = one_of("cvar", "mean", "map")

    @property
    def constant_reward(self) -> bool:
        return self.reward == "constant" and not Path("constant/manifest.json").exists()

    def demonstrations_file(self, task: Task | None, skill: Skill, digest: str | None = None) -> Path | None:
        """The typed file, or else a bundled one: that with the `digest` which a run recorded, if there is one."""
        from rlx.data.load import locate

        if self.demos or task is None or not task.standard:
            return locate(self.demos) if self.demos else None
        files = {path.name.removeprefix(task.name): path for path in BUNDLED.glob(f"{task.name}.*")}
        kind = "" if skill == "skilled" else ".ranked"
        usual = files.get(f"{kind}.npz") or files.get(f"{kind}.jsonl") or files.get(".jsonl")
        return next((path for path in files.values() if digest and digest_path(path) == digest), usual)

    def load(self, path: Path | None, task: Task | None, skill: Skill, seed: int, threads: int) -> Demonstrations:
        from rlx.data.load import load_demonstrations
        from rlx.data.record import record

        if path:
            demonstrations = load_demonstrations(path, task, threads, self.endings, self.obs_keys, self.demo_mask)
        elif self.obs_keys or self.demo_mask:
            raise InputError("obs_keys= and demo_mask= choose within a file. Give demos=PATH, or leave them out.")
        elif task:
            policy, episodes = task.demonstrator(skill == "ranked")
            demonstrations = record([policy], task, episodes, seed, sample=True)
        else:
            raise InputError("there is nothing to read. Give demos=PATH, or record some with policy= and out=.")
        wanted, present = self.demo_episodes, len(demonstrations.episodes)
        if wanted and wanted > present:
            raise InputError(f"demo_episodes={wanted}, but {path or 'the demonstrator'} has only {present}. Lower it.")
        return demonstrations.first(wanted) if wanted else demonstrations
