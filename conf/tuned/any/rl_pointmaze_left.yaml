# @package _global_
algo:
  novelty: 10.0
