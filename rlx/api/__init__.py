"""rlx from Python: the commands as functions, and what a run has learned."""

from rlx.api.commands import evaluate, mcmc, train
from rlx.api.loading import LearnedReward, load_policy, load_posterior, load_reward

__all__ = ["LearnedReward", "evaluate", "load_policy", "load_posterior", "load_reward", "mcmc", "train"]
