# @package _global_
rl:
  log_std: 0.0
algo:
  novelty: 10.0
