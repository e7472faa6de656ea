# @package hydra.launcher
ray:
  init:
    address: null # a private Ray on this machine; auto or HOST:PORT joins a cluster
    include_dashboard: false
  remote:
    num_cpus: 1 # also each job's threads
