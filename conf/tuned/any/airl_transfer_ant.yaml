# @package _global_
algo:
  state_only: true
