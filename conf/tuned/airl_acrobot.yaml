# @package _global_
steps: 200000
rl:
  rollout: 64
  final_lr: 3.0e-5
  decay_steps: 200000
  gamma: 0.99
  gae_lambda: 0.95
  entropy: 0.0
