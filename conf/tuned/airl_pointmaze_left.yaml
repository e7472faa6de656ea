# @package _global_
defaults:
  - gail_pointmaze_left
  - any/airl_pointmaze_left
  - _self_

rl:
  entropy: 0.01 # a policy that wanders around the goal shows g all its sides
