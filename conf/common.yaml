# The keys that every command takes, so that the same overrides find the same run.
defaults:
  - _self_
  - rl: ppo
  - algo: null
  - pretrain: all
  - env: null
  - tuned: null # chosen for each job from its algo, env and rl
  - launcher: null # ready settings, which follow hydra/launcher
  - search: null # a ready search space, which follows hydra/sweeper=optuna
  - override hydra/job_logging: none

seed: 0
steps: 0 # each algorithm sets its own
threads: null # all cores
device: auto # a GPU for pixels where there is one, else the CPU
run: null # outputs/<env>/<algo>/<name>/seed_<n>
json: false
plugins: [] # modules to import first, which register methods, networks, losses or wrappers

demos: null # the environment's bundled set
demo_episodes: null
demo_stride: 1
endings: null # terminated or truncated: how episodes ended, where neither their file nor the task can say
obs_keys: null # the arrays or columns of demos that make up an observation, in order
demo_mask: null # one of a robomimic file's masks, such as train
ranking: return # or order: the episodes are listed worst first
preferences: null
features: null
init: null
reward: null # for algo=rl: a run whose learned reward to optimise, instead of the true one; or constant, +1 a step
reward_estimate: cvar # of a posterior or an ensemble: guard against its worst draws; or mean, map

policies: null
policy_features: null
posterior: null
delta: 0.05
episodes: null # 20 for evaluate, 10 for demos

mcmc:
  sampler: hmc # or the papers' own: walk, policy_walk
  chains: null # 16 to 128 for hmc, by the problem; 4 for the walks
  ess: 10000
  rhat: 1.01
  max_seconds: 900
  walk_step: null # 0.005 for walk, 0.1 for policy_walk
  walk_length: 200000
  walk_burn_in: 5000
  walk_thin: 20

wandb:
  mode: null # online when logged in, else offline
  project: rlx
  entity: null

hydra:
  job:
    name: rlx
    chdir: false
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
  hydra_logging:
    handlers:
      console:
        stream: ext://sys.stderr
  help:
    template: |
      usage: rlx ${hydra.job.config_name} [-m] key=value ...

      Choose a file from each group, as in algo=airl env=halfcheetah:

      $APP_CONFIG_GROUPS
      Then change any key, as in seed=1 rl.lr=3e-4:

      $CONFIG
