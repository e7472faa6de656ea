# @package _global_
steps: 900000
rl:
  envs: 32
  rollout: 64
  restart_every: 100
  epochs: 5
  lr: 2.5e-3
  final_lr: 5.0e-5
  decay_steps: 800000
  gamma: 0.94
  gae_lambda: 0.8
  entropy: 0.0
  log_std: -1.0
