# @package _global_
steps: 4000 # pairs of snippets, for each member; the pretrain keys say how they are drawn
algo:
  name: trex
  features: 64
  network: null # a plug-in in place of the first layers
  ensemble: null # 4 networks on vectors, 2 on images
