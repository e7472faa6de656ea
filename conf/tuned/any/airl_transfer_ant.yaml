# @package _global_
steps: 600000 # a reward that is to carry over needs the whole way from a random policy
algo:
  state_only: true
  clone_steps: 0
