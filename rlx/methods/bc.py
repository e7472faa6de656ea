"""Behavioural cloning, the baseline: maximise the likelihood of the demonstrated actions."""

from rlx.core.plugins import register
from rlx.core.protocols import Learner
from rlx.data.sources import Sources
from rlx.envs.settings import Env
from rlx.methods.base.policy import PolicyMethod, new_actor
from rlx.methods.base.setup import Setup
from rlx.rl.settings import Cloning


@register("method")
class Bc(PolicyMethod):
    Settings = Cloning
    title = "Cloning"
    reads_endings = False

    def idle_keys(self, env: Env | None, sources: Sources) -> list[str]:
        return ["algo.hidden", "algo.activation", "algo.network"] if sources.init else []

    def check_inputs(self, setup: Setup) -> None:
        self.rows = self.usable_rows(setup)

    def learner(self, setup: Setup) -> Learner:
        from gymnasium.spaces import Box

        from rlx.rl.cloning import CloningLearner

        episodes = setup.demonstrations.episodes
        actor = new_actor(setup, self.settings, episodes, self.rows)
        if not setup.task.simulated and not actor.choices:  # whose bounds only the demonstrations can suggest
            actor.action_space = Box(*(setup.recorded_spaces[side].astype("float32") for side in ("low", "high")))
        return CloningLearner(actor, episodes, self.rows, self.settings, setup.seed)
