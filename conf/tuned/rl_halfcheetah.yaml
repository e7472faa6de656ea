# @package _global_
steps: 1200000
rl:
  envs: 32
  restart_every: 300
  epochs: 5
  batch: 512
  lr: 1.5e-3
  final_lr: 5.0e-5
  decay_steps: 1200000
  gamma: 0.97
  entropy: 0.0
  log_std: -1.0
