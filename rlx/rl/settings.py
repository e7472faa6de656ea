"""The settings of the policy optimisers."""

from rlx.core.settings import Settings, one_of, positive, within


class Network(Settings):
    hidden: list[int] = within(1, 8192)
    activation: str = one_of("Tanh", "ReLU", "SiLU")
    log_std: float = within(-10, 5)
    network: str | None = None


class Optimizer(Network):
    name: str
    envs: int = within(1, 4096)
    rollout: int = within(2, 65_536)
    restart_every: int | None = within(1)
    batch: int = within(2)
    lr: float = positive()
    final_lr: float = within(0)
    decay_steps: int = within(1)
    gamma: float = within(0, 1, strict=True)


class Ppo(Optimizer):
    epochs: int = within(1)
    gae_lambda: float = within(0, 1)
    clip: float = positive()
    entropy: float = within(0)
    value_weight: float = within(0)
    max_grad_norm: float = positive()


class Sac(Optimizer):
    updates_per_step: float = positive()
    warm_up: int = within(0)
    capacity: int = within(1000, 10**8)
    tau: float = within(0, 1, strict=True)
    entropy: float = positive()


class Cloning(Network):
    name: str
    batch: int = within(1, 1_000_000)
    lr: float = positive()
    weight_decay: float = within(0)


OPTIMIZERS = {"ppo": (Ppo, "rlx.rl.ppo:PpoOptimizer"), "sac": (Sac, "rlx.rl.sac:SacOptimizer")}
