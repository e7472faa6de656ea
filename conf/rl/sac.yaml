name: sac
envs: 4
rollout: 16 # steps of each environment between rounds of updates
restart_every: 200 # cut the first training episodes this short; they then grow
updates_per_step: 0.25
warm_up: 1000 # steps before the first update
capacity: 200000 # of the replay buffer
batch: 256
lr: 2.5e-3
final_lr: 3.0e-4
decay_steps: 100000 # the learning rate falls linearly over these steps, then stays
gamma: null # from the task and the demonstrations
tau: 0.04
entropy: 0.05 # the weight at the start; SAC then tunes it
hidden: [128, 128]
network: null # a plug-in that reads the observation before the hidden layers, as name or name(key=value)
activation: ReLU
log_std: -0.5 # at the start
