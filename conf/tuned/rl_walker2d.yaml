# @package _global_
steps: 2000000
rl:
  envs: 32
  rollout: 128
  epochs: 5
  batch: 512
  final_lr: 3.0e-5
  decay_steps: 2000000
  gamma: 0.99
  gae_lambda: 0.95
  entropy: 0.0
