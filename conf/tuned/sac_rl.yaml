# @package _global_
steps: 100000
rl:
  gamma: 0.99
