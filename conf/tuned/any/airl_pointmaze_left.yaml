# @package _global_
steps: 300000
rl:
  lr: 2.0e-3
  gamma: 0.97
  decay_steps: 300000
  restart_every: 100
  log_std: 0.0 # a policy that wanders around the goal shows g all its sides
algo:
  state_only: true
  clone_steps: 0
  temperature: 0.1
  sparsity: 0.02
  gradient_penalty: 0.02
