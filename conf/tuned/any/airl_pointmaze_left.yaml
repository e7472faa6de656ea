# @package _global_
steps: 300000
rl:
  log_std: 0.0 # a policy that wanders around the goal shows g all its sides
algo:
  state_only: true
  clone_steps: 0
  temperature: 0.1
  sparsity: 0.02
  gradient_penalty: 0.02
