# @package _global_
algo:
  name: birl
  beta: 10.0
  per_state: false # one reward for each state, instead of weights on the features
  prior: l2 # l2, l1 (unit spheres); uniform, beta (on [-scale, scale]); gaussian, laplace
  prior_scale: 1.0
