# @package _global_
steps: 1200000
rl:
  envs: 32
  epochs: 5
  batch: 512
  final_lr: 3.0e-5
  decay_steps: 1200000
  gamma: 0.995
  gae_lambda: 0.95
  entropy: 0.0
