# @package _global_
defaults:
  - rl_pointmaze_left
