# @package hydra.launcher
cpus_per_task: 2
mem_gb: 8
timeout_min: 240
max_num_timeout: 20 # a job that runs out of time, like one that is pre-empted, is queued again and resumes
