# @package _global_
steps: null # until the imitation gap stops falling, and at most rl.decay_steps
algo:
  name: airl
  reward: g # g, as in the authors' code; f; or logit: f - temperature * log pi, the paper's
  state_only: false # g reads the state alone
  temperature: 0.003 # the weight of log pi in the logit; the paper's is 1
  sparsity: 0.05 # the cost of each observed value that a state-only g depends on
  network: null # a plug-in that reads the observation before the hidden layers
  hidden: [128]
  clone_steps: null # the most updates that clone first: 3,000, 1,000 on images, or fewer steps; 0 starts at random
  clone_updates: 10 # and so many more for each 2,048 steps
  updates: null # of the discriminator, per rollout: one for each 400 steps
  batch: 128 # from each side
  lr: 3.0e-3
  gradient_penalty: null # from 0.1 to 2, by the number of inputs
  final_share: 0.2 # the learning rate and the penalty fall linearly to this share of their values
  decay_steps: null # over these steps: rl.decay_steps, and at most 320,000
