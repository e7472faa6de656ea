# @package _global_
steps: 4000 # pairs of snippets; with a dozen episodes, more only memorises them
algo:
  name: brex
  features: 64 # of a learned encoder
  network: null # a plug-in in place of the first layers
  ensemble: 1 # encoders that share those features
  gamma: null # the discount of feature sums: 1, or a tabular environment's own
  beta: 1.0
  worst_nonnegative: null # true on Atari only
