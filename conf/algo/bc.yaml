# @package _global_
steps: 8000 # gradient updates
algo:
  name: bc
  network: null # a plug-in that reads the observation before the hidden layers
  hidden: [64, 64]
  activation: SiLU
  log_std: -1.0
  batch: 256
  lr: 1.0e-3
  weight_decay: 0.01
