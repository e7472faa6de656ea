# @package _global_
steps: 800000
rl:
  lr: 2.0e-3
  decay_steps: 800000
  entropy: 0.0
  log_std: 0.0
algo:
  novelty: 10.0
