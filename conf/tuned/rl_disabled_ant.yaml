# @package _global_
defaults:
  - rl_transfer_ant
  - _self_

steps: 500000
rl:
  decay_steps: 500000
