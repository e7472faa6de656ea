# @package _global_
steps: 16000 # pairs of snippets
algo:
  name: brex
  features: 64 # of a learned encoder
  gamma: null # the discount of feature sums: 1, or a tabular environment's own
  beta: 1.0
  worst_nonnegative: null # true on Atari only
