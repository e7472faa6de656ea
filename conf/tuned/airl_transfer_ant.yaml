# @package _global_
defaults:
  - gail_transfer_ant
  - _self_

algo:
  state_only: true
