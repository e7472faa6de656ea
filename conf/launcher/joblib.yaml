# @package hydra.launcher
n_jobs: -1 # one job on each core
batch_size: "1"
