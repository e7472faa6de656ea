# @package _global_
rl:
  envs: 32
  rollout: 64
  restart_every: 100
  epochs: 5
  lr: 2.5e-3
  final_lr: 5.0e-5
  decay_steps: 1200000
  gamma: 0.94
  gae_lambda: 0.8
  entropy: 0.0
  log_std: -1.0
algo:
  lr: 1.0e-2
  gradient_penalty: 2.0
  final_share: 0.12
