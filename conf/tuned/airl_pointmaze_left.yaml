# @package _global_
defaults:
  - gail_pointmaze_left
  - _self_

rl:
  entropy: 0.01 # a policy that wanders around the goal shows g all its sides
algo:
  state_only: true
  temperature: 0.1
  sparsity: 0.02
