# @package _global_
steps: 300000
rl:
  envs: 64
  rollout: 16
  restart_every: 50 # most of a whole episode is spent upright, and the rare, hard swings would go unlearned
  lr: 2.0e-3
  final_lr: 3.0e-5
  decay_steps: 300000
  gamma: 0.95
  log_std: -0.3
