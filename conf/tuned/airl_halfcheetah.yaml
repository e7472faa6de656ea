# @package _global_
rl:
  envs: 32
  rollout: 32
  restart_every: 300
  epochs: 5
  lr: 1.5e-3
  final_lr: 5.0e-5
  decay_steps: 1200000
  gamma: 0.94
  gae_lambda: 0.85
  entropy: 0.0
  log_std: -0.9
algo:
  lr: 1.0e-2
  gradient_penalty: 1.0
  final_share: 0.12
