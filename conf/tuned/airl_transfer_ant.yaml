# @package _global_
defaults:
  - gail_transfer_ant
  - any/airl_transfer_ant
