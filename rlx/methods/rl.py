"""Plain reinforcement learning, on the environment's own reward or on one that another run has learned."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.episodes import Transitions
from rlx.core.errors import InputError
from rlx.core.plugins import register
from rlx.core.protocols import FeatureMap, Learner, Reward
from rlx.core.settings import within
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.inference.risk import Risk
from rlx.methods.base.method import MethodSettings
from rlx.methods.base.policy import Reinforcing, check_optimizer, has_bounds, new_actor, new_optimizer
from rlx.methods.base.rewards import SavedReward
from rlx.methods.base.setup import Setup
from rlx.rl.policies import load_actor
from rlx.rl.rules import optimizer_rules
from rlx.store.folders import StageFolder
from rlx.store.runs import POLICY

if TYPE_CHECKING:
    from rlx.nets.actor import Actor


class RlSettings(MethodSettings):
    novelty: float = within(0)
    any_dynamics: bool = False
    clone_steps: int = within(0)
    mean_weight: float = within(0, 1, default=0.8)


@register("method")
class Rl(Reinforcing):
    Settings = RlSettings
    title = "RL"
    reads_endings = False

    def keys(self, env: Env | None, sources: Sources) -> list[str]:
        if sources.reward and not sources.constant_reward:
            return ["env", "seed", "init", "rl", "reward", "reward_estimate", "posterior", "preferences", "delta"]
        return [*super().keys(env, sources), "rl", "reward"]

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return (
            []
            if sources.reward and not sources.constant_reward and sources.reward_estimate == "cvar"
            else ["algo.mean_weight"]
        )

    def implied(self, typed: set[str], values: dict[str, Any], folder: StageFolder) -> dict[str, Any]:
        """A run goes on with the estimate that it began with, whatever the default is by now."""
        saved = (folder.manifest() or {"settings": {}})["settings"]
        return {key: saved[key] for key in {"reward_estimate"} & {*saved} - typed}

    def check_inputs(self, setup: Setup) -> None:
        check_optimizer(setup)
        self.yardstick(setup)
        setup.derive(optimizer_rules(setup.rl, setup.task))
        if not (reward := setup.reward):
            if not (setup.task.rewarded or setup.sources.reward):
                raise InputError("this MDP has no true_weights, so algo=rl has no reward to optimise.")
            return
        reward.check_fits(setup.task)
        own, other = (asdict(env) | {"horizon": None, "terminates": None} for env in (reward.run.env, setup.env) if env)
        edited = reward.run.inputs.get("env", setup.task.source) != setup.task.source
        if (
            (edited or own != other)
            and reward.run.task.simulated
            and not (reward.transfers or self.settings.any_dynamics)
        ):
            raise InputError(
                f"{reward.run.path} has a reward that reads actions, which does not carry over to other dynamics. "
                "Train it with algo.state_only=true, or add algo.any_dynamics=true here to try it anyway."
            )

    def _draws(self, setup: Setup) -> tuple[FeatureMap, Risk] | None:
        cautious = setup.reward if setup.sources.reward_estimate == "cvar" else None
        return cautious.draws(setup.task, self.settings.mean_weight, setup.delta) if cautious else None

    def solve(self, setup: Setup) -> Actor | None:
        if not (setup.reward and setup.task.mdp and (draws := self._draws(setup))):
            return None
        from rlx.methods.base.exact_policy import cautious_policy
        from rlx.nets.actor import Actor

        return Actor.from_table(
            setup.task, cautious_policy(setup.task.mdp, *draws, setup.reward.run.demonstrations.gamma)
        )

    def _reward(self, setup: Setup, saved: SavedReward) -> Reward:
        from rlx.rl.caution import CautiousReward

        scale = saved.typical_length()
        if (draws := self._draws(setup)) is None:
            function = saved.function(setup.task)
            return lambda steps: scale * function(steps)
        (phi, risk), ranked = draws, saved.run.demonstrations
        usual = saved.scale().get("demo_length") if setup.task.can_stall else None
        return CautiousReward(phi, lambda sums: scale * risk.gradient(sums), setup.task.horizon, ranked.gamma, usual)

    def learner(self, setup: Setup) -> Learner:
        from rlx.rl.cloning import WarmStart
        from rlx.rl.reinforcement import ReinforcementLearner

        saved, settings = setup.reward, self.settings
        reward = self._reward(setup, saved) if saved else _one_a_step if setup.sources.reward else None
        examples = saved.run.examples() if saved and settings.clone_steps and not setup.start else None
        actor = new_actor(setup, setup.rl, examples, to_surpass=True)
        unbounded = not (actor.choices or has_bounds(setup.task.action_space))
        if unbounded and saved and not setup.start and (file := saved.run.path / POLICY).exists():
            known = load_actor(file, setup.task).to(actor.centre.device)  # only it knows how large an action is
            actor.centre, actor.radius = known.centre, known.radius
        optimizer = new_optimizer(setup, actor, by_life=True)
        if examples and not StageFolder(setup.folder).checkpoint.exists():
            WarmStart(actor, examples, examples.rows(), setup.seed).clone(settings.clone_steps)
        return ReinforcementLearner(optimizer, setup.seed, not (setup.start or examples), reward, settings.novelty)


def _one_a_step(steps: Transitions) -> np.ndarray:
    return np.ones(len(steps), np.float32)
