# @package _global_
steps: 500000
rl:
  final_lr: 5.0e-5
  decay_steps: 500000
  gamma: 0.97
  gae_lambda: 0.9
  entropy: 0.0
  hidden: [64, 64]
  log_std: -0.5
