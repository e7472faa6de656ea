# @package hydra.launcher
timeout_min: 525600 # all jobs start at once, and none is stopped for taking long
