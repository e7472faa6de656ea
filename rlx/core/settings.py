"""Typed schemas of the config groups. The values, and what each one means, are in `conf/`."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from rlx.core.errors import InputError, unknown


def within(low: float, high: float = math.inf, *, strict: bool = False, later: bool = False, **options: Any) -> Any:
    """A number from `low` to `high`, both excluded if `strict`. A `later` setting plays no part in training."""
    return field(metadata={"range": (low, high, strict), "later": later}, **options)


def positive(*, later: bool = False) -> Any:
    return within(0, strict=True, later=later)


def one_of(*choices: str, later: bool = False) -> Any:
    return field(metadata={"choices": choices, "later": later})


def check_values(settings: Any, prefix: str) -> None:
    """Refuse a value outside its field's range or choices."""
    for spec in fields(settings):
        value, key = getattr(settings, spec.name), prefix + spec.name
        if value is None:
            continue
        if "choices" in spec.metadata and value not in spec.metadata["choices"]:
            raise unknown(f"value of {key}", value, spec.metadata["choices"])
        if "range" in spec.metadata:
            low, high, strict = spec.metadata["range"]
            for number in value if isinstance(value, list) else [value]:
                if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
                    words = ("above", "below") if strict else ("at least", "at most")
                    upper = f" and {words[1]} {high:,}" if math.isfinite(high) else ""
                    raise InputError(f"{key}={value} is out of range: it must be {words[0]} {low:,}{upper}.")


@dataclass(frozen=True, kw_only=True)
class GymEnv:
    id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    horizon: int | None = within(1, 1_000_000, default=None)
    terminates: bool = True
    kind: str = "gym"


@dataclass(frozen=True, kw_only=True)
class MujocoEnv:
    kind: str
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TransferEnv:
    kind: str
    id: str = one_of("PointMazeLeft", "PointMazeRight", "TransferAnt", "DisabledAnt")


@dataclass(frozen=True, kw_only=True)
class AtariEnv:
    kind: str
    game: str | None
    mask: list[list[int]] | None
    horizon: int = within(1, 27_000)


@dataclass(frozen=True, kw_only=True)
class TabularEnv:
    kind: str
    horizon: int = within(1, 100_000)
    demonstrator: str = one_of("auto", "optimal", "boltzmann", "random")
    demonstrator_beta: float = positive()
    demonstrations: int = within(1, 100_000)


@dataclass(frozen=True, kw_only=True)
class FileMdp(TabularEnv):
    file: str | None


@dataclass(frozen=True, kw_only=True)
class Gridworld(TabularEnv):
    size: int = within(2, 256)
    features: int = within(1, 256)
    slip: float = within(0, 1)
    terminals: list[int] = within(0)
    gamma: float = within(0, 1, strict=True)
    seed: int = within(0)


@dataclass(frozen=True, kw_only=True)
class RandomMdp(TabularEnv):
    states: int = within(2, 65_536)
    actions: int = within(2, 64)
    successors: int = within(1, 64)
    features: int = within(1, 256)
    gamma: float = within(0, 1, strict=True)
    seed: int = within(0)


type Env = GymEnv | MujocoEnv | TransferEnv | AtariEnv | TabularEnv


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    name: str
    envs: int = within(1, 4096)
    rollout: int = within(2, 65_536)
    restart_every: int | None = within(1)
    batch: int = within(2)
    lr: float = positive()
    final_lr: float = within(0)
    decay_steps: int = within(1)
    gamma: float = within(0, 1, strict=True)
    hidden: list[int] = within(1, 8192)
    activation: str = one_of("Tanh", "ReLU", "SiLU")
    log_std: float = within(-10, 5)


@dataclass(frozen=True, kw_only=True)
class Ppo(Optimizer):
    epochs: int = within(1)
    gae_lambda: float = within(0, 1)
    clip: float = positive()
    entropy: float = within(0)
    value_weight: float = within(0)
    max_grad_norm: float = positive()


@dataclass(frozen=True, kw_only=True)
class Sac(Optimizer):
    updates_per_step: float = positive()
    warm_up: int = within(0)
    capacity: int = within(1000, 10**8)
    tau: float = within(0, 1, strict=True)
    entropy: float = positive()


@dataclass(frozen=True, kw_only=True)
class Algo:
    name: str


@dataclass(frozen=True, kw_only=True)
class Cloning(Algo):
    hidden: list[int] = within(1, 8192)
    activation: str = one_of("Tanh", "ReLU", "SiLU")
    log_std: float = within(-10, 5)
    batch: int = within(1, 1_000_000)
    lr: float = positive()
    weight_decay: float = within(0)


@dataclass(frozen=True, kw_only=True)
class Adversarial(Algo):
    state_only: bool
    hidden: list[int] = within(1, 8192)
    updates: int = within(1)
    batch: int = within(1, 1_000_000)
    lr: float = positive()
    gradient_penalty: float = within(0)
    final_share: float = within(0, 1)
    decay_steps: int = within(1)
    final_smoothing: float = positive()


@dataclass(frozen=True, kw_only=True)
class Gail(Adversarial):
    reward: str = one_of("logit", "softplus", "log_d")


@dataclass(frozen=True, kw_only=True)
class Airl(Adversarial):
    reward: str = one_of("g", "f", "logit")
    temperature: float = within(0)
    sparsity: float = within(0)


@dataclass(frozen=True, kw_only=True)
class Reinforcement(Algo):
    novelty: float = within(0)
    clone_steps: int = within(0)


VECTOR_ENSEMBLE = 4


@dataclass(frozen=True, kw_only=True)
class Ranking(Algo):
    features: int = within(2, 2048)
    ensemble: int | None = within(1, 64)


@dataclass(frozen=True, kw_only=True)
class Trex(Ranking):
    pass


@dataclass(frozen=True, kw_only=True)
class Drex(Trex):
    clone_steps: int = within(1)
    noise_levels: int = within(2, 100)
    noise_episodes: int = within(1, 20)
    noise_gap: float = within(0, 0.5)


@dataclass(frozen=True, kw_only=True)
class Brex(Ranking):
    gamma: float | None = within(0, 1)
    beta: float = positive(later=True)
    worst_nonnegative: bool | None = field(metadata={"later": True})


@dataclass(frozen=True, kw_only=True)
class Birl(Algo):
    beta: float = positive(later=True)
    per_state: bool = field(metadata={"later": True})
    prior: str = one_of("l2", "l1", "uniform", "gaussian", "laplace", "beta", later=True)
    prior_scale: float = positive(later=True)


@dataclass(frozen=True, kw_only=True)
class Pretrain:
    vae: float = within(0)
    temporal: float = within(0)
    inverse: float = within(0)
    forward: float = within(0)
    ranking: float = within(0)
    sparsity: float = within(0)
    pairs: int = within(1, 4096)
    snippet_min: int = within(1)
    snippet_max: int = within(1)
    frames: int | None = within(1)
    episode_frames: int | None = within(1)
    shift: int = within(0, 16)
    windows: int = within(1, 65_536)
    lr: float = positive()
    weight_decay: float = within(0)

    def loss_weights(self, has_actions: bool) -> dict[str, float]:
        """The losses that are on. The two dynamics losses need actions."""
        names = ["ranking", "vae", "temporal", *(["inverse", "forward"] if has_actions else [])]
        return {name: getattr(self, name) for name in names if getattr(self, name)}


@dataclass(frozen=True, kw_only=True)
class Mcmc:
    sampler: str = one_of("hmc", "walk", "policy_walk")
    chains: int | None = within(2, 4096)
    ess: int = within(100, 10_000_000)
    rhat: float = within(1, strict=True)
    max_seconds: float = positive()
    walk_step: float | None = positive()
    walk_length: int = within(100)
    walk_burn_in: int = within(0)
    walk_thin: int = within(1)


@dataclass(frozen=True, kw_only=True)
class Wandb:
    mode: str | None = one_of("online", "offline", "disabled")
    project: str
    entity: str | None
