# What is null follows from the task and the demonstrations; see docs/adversarial.md.
name: ppo
envs: null
rollout: null # steps of each environment per update
restart_every: null # cut the first training episodes this short; they then grow
epochs: null
batch: 256
lr: null
final_lr: null
decay_steps: null # the learning rate falls linearly over these steps, then stays
gamma: null
gae_lambda: null
clip: 0.2
entropy: 0.003
value_weight: 0.5
max_grad_norm: 2.0
hidden: null
network: null # a plug-in that reads the observation before the hidden layers, as name or name(key=value)
activation: SiLU
log_std: null # at the start, in units of half the action range
