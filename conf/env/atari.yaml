# @package _global_
env:
  kind: atari
  game: null
  mask: null # [[first, last], ...]: rows of the 84 x 84 frame hidden from rewards; known for eleven games
  horizon: 27000
rl:
  envs: 8
  epochs: 4
  lr: 2.5e-4
  final_lr: 2.5e-5
  decay_steps: 10000000
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.1
  entropy: 0.01
  max_grad_norm: 0.5
