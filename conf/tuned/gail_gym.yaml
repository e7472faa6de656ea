# @package _global_
defaults:
  - airl_gym
