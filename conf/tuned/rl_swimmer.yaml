# @package _global_
steps: 1000000
rl:
  envs: 32
  epochs: 5
  batch: 512
  final_lr: 3.0e-5
  decay_steps: 1000000
  rollout: 256
  gamma: 0.999
  gae_lambda: 0.98
  entropy: 0.0
