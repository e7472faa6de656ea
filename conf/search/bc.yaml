# @package hydra.sweeper
direction: minimize
n_trials: 20
sampler:
  seed: 0
  n_startup_trials: 6
params:
  algo.lr: tag(log, interval(1e-4, 1e-2))
  algo.weight_decay: tag(log, interval(1e-3, 3))
  algo.batch: choice(64, 256)
