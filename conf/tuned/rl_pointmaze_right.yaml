# @package _global_
defaults:
  - rl_pointmaze_left
  - _self_

algo:
  novelty: 10.0
