# @package _global_
steps: 200000
rl:
  rollout: 64
  decay_steps: 200000
  final_lr: 3.0e-5
