# @package _global_
steps: 2000000
rl:
  envs: 32
  rollout: 32
  restart_every: 100
  epochs: 5
  lr: 2.5e-3
  final_lr: 1.0e-4
  decay_steps: 600000
  gamma: 0.93
  gae_lambda: 0.8
  log_std: -1.0
algo:
  updates: 3
  lr: 1.0e-2
  gradient_penalty: 2.0
