# @package _global_
steps: null # a million, or half that on a small task; 100,000 with SAC
algo:
  name: rl
  mean_weight: 0.8 # for reward_estimate=cvar: the weight of the mean; the rest is on the worst delta of the draws
  novelty: 0.0 # an early bonus for rarely seen states, in SDs of the reward, to get out of dead ends
  any_dynamics: false # optimise a reward that is not known to carry over, under other dynamics too
  clone_steps: 2000 # with a reward from ranked vectors, first clone its best episodes for this many updates
