# @package _global_
steps: null # a million, or half that on a small task; 100,000 with SAC
algo:
  name: prefs
  labels: 100 # answers to ask for in all
  teacher: person # or oracle, by the true reward; or module:function
  mistakes: 0.0 # the share of the oracle's answers that are reversed
  questions: chosen # for what they would tell; or random
  clip: null # steps: 25, and by turns 200 on vectors where random actions can end an episode
  mean_weight: 0.8 # of the posterior mean; the rest is on the worst delta of the draws
  novelty: 0.0 # an early bonus for rarely seen states, in SDs of the reward
  clone_steps: 2000 # with demos=, first clone them for this many updates
