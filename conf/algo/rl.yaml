# @package _global_
steps: 1000000
algo:
  name: rl
