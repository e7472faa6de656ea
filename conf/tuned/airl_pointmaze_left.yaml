# @package _global_
defaults:
  - gail_pointmaze_left
  - _self_

algo:
  state_only: true
