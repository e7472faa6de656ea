# @package hydra.sweeper
direction: minimize
n_trials: 20
sampler:
  seed: 0 # so a repeated sweep proposes the same trials, finds the finished ones, and goes on from there
  n_startup_trials: 6
params:
  rl.lr: tag(log, interval(1e-4, 3e-3))
  rl.gamma: choice(0.9, 0.95, 0.98, 0.99)
  rl.log_std: interval(-2.0, -0.3)
  algo.lr: tag(log, interval(5e-4, 2e-2))
  algo.gradient_penalty: tag(log, interval(0.03, 3))
  algo.clone_updates: choice(0, 10, 40)
