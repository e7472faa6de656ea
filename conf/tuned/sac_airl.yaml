# @package _global_
steps: 100000
algo:
  updates: 2
  lr: 3.0e-3
  gradient_penalty: 1.0
  decay_steps: 80000
