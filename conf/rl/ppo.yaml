name: ppo
envs: 16
rollout: 128 # steps of each environment per update
restart_every: null # cut the first training episodes this short; they then grow
epochs: 6
batch: 256
lr: 1.0e-3
final_lr: 1.0e-4
decay_steps: 1000000 # the learning rate falls linearly over these steps, then stays
gamma: 0.98
gae_lambda: 0.9
clip: 0.2
entropy: 0.003
value_weight: 0.5
max_grad_norm: 2.0
hidden: [64, 64]
network: null # a plug-in that reads the observation before the hidden layers, as name or name(key=value)
activation: SiLU
log_std: -0.7 # at the start, in units of half the action range
