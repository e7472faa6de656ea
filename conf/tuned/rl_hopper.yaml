# @package _global_
steps: 1500000
rl:
  envs: 16
  rollout: 128
  epochs: 5
  batch: 128
  lr: 5.0e-4
  final_lr: 1.0e-5
  decay_steps: 1400000
  gamma: 0.995
  gae_lambda: 0.95
  entropy: 0.0
  log_std: -0.5
