# @package _global_
defaults:
  - rl_transfer_ant
  - _self_

steps: 600000
rl:
  decay_steps: 600000
algo:
  updates: 5
  lr: 5.0e-3
  gradient_penalty: 2.0
