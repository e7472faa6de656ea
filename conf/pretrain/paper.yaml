# @package _global_
# The authors' schedule: one pair an update, with every frame. It wants a GPU.
defaults:
  - all@pretrain
  - _self_

steps: 60000
pretrain:
  # The authors add each self-supervised loss once for each snippet of the pair.
  vae: 20.0
  temporal: 8.0
  inverse: 1.05
  forward: 200.0
  sparsity: 0.0
  pairs: 1
  frames: null
  episode_frames: null
  shift: 0
  windows: 150
  lr: 1.0e-4
  weight_decay: 1.0e-3
