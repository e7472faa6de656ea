# @package _global_
steps: 3000000
rl:
  envs: 32
  rollout: 128
  epochs: 5
  batch: 512
  lr: 3.0e-4
  final_lr: 1.0e-5
  decay_steps: 2800000
  gamma: 0.98
  gae_lambda: 0.9
  entropy: 0.0
  log_std: -1.3
algo:
  updates: 10
  lr: 1.0e-2
  gradient_penalty: 2.0
  final_share: 0.12
  decay_steps: 500000
  final_smoothing: 0.02
