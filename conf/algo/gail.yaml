# @package _global_
steps: 1000000
algo:
  name: gail
  reward: logit # logit: log D - log(1 - D); softplus: -log(1 - D), the paper's; log_d: log D
  state_only: false # judge (s, s') instead of (s, a), which needs no demonstrated actions
  network: null # a plug-in that reads the observation before the hidden layers
  hidden: [128]
  updates: 4 # of the discriminator, per rollout
  batch: 128 # from each side
  lr: 3.0e-3
  gradient_penalty: 1.0
  final_share: 0.2 # the learning rate and the penalty fall linearly to this share of their values
  decay_steps: 320000 # over these steps
  final_smoothing: 0.3 # lower makes rare falls costlier, in the second half of rl.decay_steps
