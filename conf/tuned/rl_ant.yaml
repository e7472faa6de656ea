# @package _global_
steps: 3000000
rl:
  envs: 32
  rollout: 128
  epochs: 5
  batch: 512
  final_lr: 3.0e-5
  decay_steps: 3000000
  lr: 6.0e-4
  hidden: [64, 64]
  gamma: 0.98
  entropy: 0.0
  log_std: -1.2
