"""The settings of the policy optimisers."""

from rlx.core.settings import Settings, derived, one_of, positive, within


class Network(Settings):
    hidden: list[int] = within(1, 8192)
    activation: str = one_of("Tanh", "ReLU", "SiLU")
    log_std: float = within(-10, 5)
    network: str | None = None


class Optimizer(Network):
    name: str
    hidden: list[int] = derived(within(1, 8192), [1])
    log_std: float = derived(within(-10, 5), 0)
    envs: int = derived(within(1, 4096), 1)
    rollout: int = derived(within(2, 65_536), 2)
    restart_every: int | None = within(1)
    batch: int = within(2)
    lr: float = derived(positive(), 1)
    final_lr: float = derived(within(0), 0)
    decay_steps: int = derived(within(1), 1)
    gamma: float = derived(within(0, 1, strict=True), 0.5)


class Ppo(Optimizer):
    epochs: int = derived(within(1), 1)
    gae_lambda: float = derived(within(0, 1), 0)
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
