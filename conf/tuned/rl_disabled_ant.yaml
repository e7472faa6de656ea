# @package _global_
defaults:
  - rl_transfer_ant
