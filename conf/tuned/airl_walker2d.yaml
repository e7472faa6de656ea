# @package _global_
steps: 1200000
rl:
  envs: 32
  rollout: 64
  epochs: 5
  lr: 1.0e-3
  final_lr: 3.0e-5
  decay_steps: 1200000
  gamma: 0.99
  gae_lambda: 0.95
  entropy: 0.0
  log_std: -0.9
algo:
  updates: 5
  lr: 3.0e-3
  gradient_penalty: 2.0
  final_share: 0.12
