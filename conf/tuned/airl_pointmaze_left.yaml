# @package _global_
steps: 300000
rl:
  restart_every: 100
  lr: 2.0e-3
  decay_steps: 300000
  gamma: 0.97
  entropy: 0.01 # a policy that wanders around the goal shows g all its sides
  log_std: 0.0
algo:
  state_only: true
  clone_steps: 0
  temperature: 0.1
  sparsity: 0.02
  updates: 4
  gradient_penalty: 0.02
