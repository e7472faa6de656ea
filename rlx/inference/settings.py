"""The settings of the samplers."""

from rlx.core.errors import InputError
from rlx.core.settings import Settings, one_of, positive, within


class Mcmc(Settings):
    sampler: str = one_of("hmc", "walk", "policy_walk")
    chains: int | None = within(2, 4096)
    ess: int = within(100, 10_000_000)
    rhat: float = within(1, strict=True)
    max_seconds: float = positive()
    walk_step: float | None = positive()
    walk_length: int = within(100)
    walk_burn_in: int = within(0)
    walk_thin: int = within(1)

    def check(self) -> None:
        if self.sampler != "hmc" and self.walk_length - self.walk_burn_in < 8 * self.walk_thin:
            raise InputError(
                "mcmc.walk_length leaves almost no draws after mcmc.walk_burn_in. Raise it, or lower that."
            )

    def idle_keys(self) -> list[str]:
        return [f"mcmc.{key}" for key in vars(self) if key.startswith("walk_") and self.sampler == "hmc"]
