# @package _global_
defaults:
  - any/rl_pointmaze_left
  - _self_

steps: 800000
rl:
  envs: 32
  rollout: 64
  epochs: 5
  lr: 2.0e-3
  final_lr: 3.0e-5
  decay_steps: 800000
  gamma: 0.98
  gae_lambda: 0.9
  entropy: 0.0
  log_std: 0.0
