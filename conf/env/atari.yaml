# @package _global_
env:
  kind: atari
  game: null
  mask: null # [[first, last], ...]: rows of the 84 x 84 frame hidden from rewards; known for eleven games
  horizon: 27000
rl:
  envs: 128
  rollout: 32
  epochs: 3
  batch: 512
  lr: 6.0e-4
  final_lr: 3.0e-5
  decay_steps: 5000000
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.15
  entropy: 0.01
  max_grad_norm: 0.5
