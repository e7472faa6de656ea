# @package _global_
steps: 1000000
rl:
  envs: 32
  epochs: 5
  batch: 512
  final_lr: 3.0e-5
  decay_steps: 1000000
  rollout: 256
  gamma: 0.9997
  gae_lambda: 0.99
  lr: 1.5e-3
  entropy: 0.0
