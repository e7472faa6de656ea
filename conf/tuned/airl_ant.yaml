# @package _global_
steps: 2200000
rl:
  envs: 32
  rollout: 64
  epochs: 5
  lr: 6.0e-4
  final_lr: 3.0e-5
  decay_steps: 2000000
  gamma: 0.98
  gae_lambda: 0.9
  entropy: 0.0
  log_std: -1.3
algo:
  updates: 5
  lr: 1.0e-2
  gradient_penalty: 2.0
  final_share: 0.12
  final_smoothing: 0.02
