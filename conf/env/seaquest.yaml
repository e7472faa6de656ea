# @package _global_
defaults:
  - atari
  - _self_

env:
  game: seaquest
