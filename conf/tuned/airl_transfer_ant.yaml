# @package _global_
steps: 600000
rl:
  restart_every: 1000
  final_lr: 5.0e-5
  decay_steps: 600000
  gamma: 0.97
  gae_lambda: 0.9
  entropy: 0.0
  hidden: [64, 64]
  log_std: -0.5
algo:
  state_only: true
  clone_steps: 0 # a reward that is to carry over needs the whole way from a random policy
  lr: 5.0e-3
  gradient_penalty: 2.0
