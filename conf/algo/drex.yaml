# @package _global_
defaults:
  - trex
  - _self_

algo:
  name: drex
  clone_steps: 3000 # updates
  noise_levels: 20 # rates of random actions, evenly spaced from 0
  noise_episodes: 2 # at each
  noise_gap: 0.3 # the least difference in rate that makes a pair
