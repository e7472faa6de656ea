# @package hydra.sweeper
defaults:
  - gail
  - _self_

params:
  algo.reward: choice(g, f)
