# @package _global_
steps: 3000000 # falls come late in an episode, at full speed, and take long to unlearn
rl:
  envs: 32
  rollout: 128
  restart_every: 300
  epochs: 5
  batch: 512
  lr: 1.0e-3
  final_lr: 3.0e-5
  decay_steps: 2800000
  gamma: 0.985
  gae_lambda: 0.95
  entropy: 0.0
  log_std: -0.9
algo:
  updates: 10
  lr: 5.0e-3
  gradient_penalty: 1.2
  final_share: 0.12
  decay_steps: 500000
  final_smoothing: 0.04
