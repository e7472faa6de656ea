# @package _global_
defaults:
  - airl_walker2d
