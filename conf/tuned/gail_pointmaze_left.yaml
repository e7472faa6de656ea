# @package _global_
steps: 300000
rl:
  envs: 32
  rollout: 64
  epochs: 5
  lr: 2.0e-3
  final_lr: 3.0e-5
  decay_steps: 300000
  gamma: 0.97
  entropy: 0.0
  log_std: 0.0
algo:
  gradient_penalty: 0.02
