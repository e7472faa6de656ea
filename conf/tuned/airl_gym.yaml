# @package _global_
# Cautious enough for images as well as vectors.
rl:
  rollout: 64
  lr: 4.0e-4
  final_lr: 4.0e-5
  gamma: 0.97
algo:
  updates: 8
