# @package _global_
env:
  kind: atari
  game: null
  mask: null # [[first, last], ...]: rows of the 84 x 84 frame hidden from rewards; known for thirteen games
  horizon: 27000
rl:
  envs: 32
  rollout: 32
  epochs: 3
  batch: 256
  lr: 4.0e-4
  final_lr: 3.0e-5
  decay_steps: 5000000
  gamma: 0.97 # with the paper's 0.99 and 0.95, Breakout's first few hundred thousand steps teach almost nothing
  gae_lambda: 0.75
  clip: 0.2
  entropy: 0.02
  max_grad_norm: 0.5
