# @package _global_
algo:
  state_only: true
  temperature: 0.1
  sparsity: 0.02
