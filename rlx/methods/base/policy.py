"""What the methods that end with a policy share."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Demonstrations, Episodes
from rlx.core.errors import InputError
from rlx.core.seeding import stream
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.base.method import Method
from rlx.methods.base.run import Run
from rlx.methods.base.setup import Setup
from rlx.rl.settings import OPTIMIZERS, Network, Sac
from rlx.store.runs import POLICY

if TYPE_CHECKING:
    from rlx.nets.actor import Actor
    from rlx.rl.optimizer import PolicyOptimizer


class PolicyMethod(Method):
    """Its learner has an `actor`, which the train stage scores along the way."""

    has_policy = True

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        return [*super().keys(env, sources), "init"]

    def yardstick(self, setup: Setup) -> Demonstrations | None:
        """The demonstrations that give the score its scale."""
        return setup.demonstrations

    def imitates(self, setup: Setup) -> Episodes | None:
        """The episodes that the policy is meant to be like."""
        return setup.demonstrations.episodes

    def solve(self, setup: Setup) -> Actor | None:
        """The policy, where it can be had without training."""
        return None

    def save(self, setup: Setup, learner: Any) -> dict[str, Any]:
        learner.actor.save(setup.folder / POLICY)
        return {}

    def files(self, run: Run) -> list[str]:
        return [POLICY]

    def usable_rows(self, setup: Setup, need_actions: bool = True, need_next: bool = False) -> np.ndarray:
        """The demonstrated steps to learn from."""
        episodes, name = setup.demonstrations.episodes, self.settings.name
        if episodes.actions is None and need_actions:
            raise InputError(
                f"{setup.origin} has no actions, which algo={name} needs as configured. Use algo=gail "
                "algo.state_only=true, algo=airl algo.state_only=true algo.temperature=0, or algo=brex."
            )
        rows = episodes.rows(setup.sources.demo_stride, need_next)
        if not len(rows):
            raise InputError(
                f"{setup.origin} has no two consecutive steps, which algo={name} needs. Record longer ones."
            )
        return rows


class Reinforcing(PolicyMethod):
    """Its policy optimises a reward, and is not meant to be like anyone's."""

    acts = True

    def yardstick(self, setup: Setup) -> Demonstrations | None:
        """Demonstrations still give its score a scale."""
        replayed = setup.task.keeps_replays and not setup.sources.demos  # too slow to load for that alone
        return None if setup.reward or replayed or not setup.demonstrations_file else setup.demonstrations

    def imitates(self, setup: Setup) -> None:
        return None

    def most_steps(self, setup: Setup) -> int:
        return setup.derived.get("decay_steps", 100_000 if isinstance(setup.rl, Sac) else 1_000_000)


def new_actor(
    setup: Setup,
    design: Network,
    episodes: Episodes | None,
    rows: np.ndarray | None = None,
    purpose: str = "weights",
    to_surpass: bool = False,
) -> Actor:
    """The policy of `init=`, or an untrained one whose inputs are standardised by `episodes`.

    One that is `to_surpass` them explores all of its bounds, and not just the actions that they use.
    """
    from rlx.nets.actor import Actor
    from rlx.nets.networks import seed_torch

    start, device = setup.start, setup.compute.start(setup.task)
    seed_torch(stream(setup.seed, purpose))
    if start:
        start.make_trainable(design.log_std)
        return start.to(device)
    actor = Actor.untrained(setup.task, design.hidden, design.activation, design.log_std, design.network)
    if episodes:
        rows = episodes.rows() if rows is None else rows
        actor.inputs.fit(episodes, rows, setup.random_episodes if actor.inputs.is_vector else None)
        whole = has_bounds(setup.task.action_space) and (to_surpass or isinstance(design, Sac))
        if episodes.actions is not None and not whole:
            actor.fit_actions(episodes.actions[rows])
    return actor.to(device)


def has_bounds(actions: Any) -> bool:
    """Whether they are continuous, and bounded on every side."""
    return hasattr(actions, "is_bounded") and actions.is_bounded()


def check_optimizer(setup: Setup) -> None:
    from rlx.envs.spaces import is_image

    task, actions = setup.task, setup.task.action_space
    if not isinstance(setup.rl, Sac):
        return
    if not has_bounds(actions) or is_image(task.observation_space):
        raise InputError(f"rl=sac needs vectors and bounded continuous actions, which {task.name} lacks. Use rl=ppo.")
    if not setup.rl.hidden:
        raise InputError("rl=sac needs at least one layer in rl.hidden.")


def new_optimizer(setup: Setup, actor: Actor, by_life: bool) -> PolicyOptimizer:
    device = setup.compute.start(setup.task)
    task = setup.task.for_training(by_life, replayable=device.type == "cpu")
    return resolve_name(OPTIMIZERS[setup.rl.name][1])(task, actor, setup.rl, setup.seed, device)
