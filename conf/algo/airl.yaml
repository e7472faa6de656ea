# @package _global_
steps: 1000000
algo:
  name: airl
  reward: g # g, as in the authors' code; f; or logit: f - temperature * log pi, the paper's
  state_only: false # g reads the state alone
  temperature: 0.003 # the weight of log pi in the logit; the paper's is 1
  sparsity: 0.05 # the cost of each observed value that a state-only g depends on
  network: null # a plug-in that reads the observation before the hidden layers
  hidden: [128]
  updates: 4 # of the discriminator, per rollout
  batch: 128 # from each side
  lr: 3.0e-3
  gradient_penalty: 1.0
  final_share: 0.2 # the learning rate and the penalty fall linearly to this share of their values
  decay_steps: 320000 # over these steps
  final_smoothing: 0.3 # lower makes rare falls costlier, in the second half of rl.decay_steps
