# @package _global_
steps: 4000 # pairs of snippets for the encoder; with a dozen episodes, more only memorises them
algo:
  name: brex
  gamma: null # the discount of feature sums: 1, or a tabular environment's own
  beta: null # a number chooses the paper's model, which alone reads the keys below and those of pretrain
  features: 64 # of a learned encoder
  network: null # a plug-in in place of the first layers
  ensemble: 1 # encoders that share those features
  worst_nonnegative: null # true on Atari only
