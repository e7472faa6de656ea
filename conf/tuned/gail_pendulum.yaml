# @package _global_
steps: 300000
rl:
  rollout: 64
  lr: 2.0e-3
  final_lr: 3.0e-5
  decay_steps: 300000
  gamma: 0.95
  log_std: -0.3
