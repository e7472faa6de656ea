kind: gym
id: Pendulum-v1
kwargs: {}
wrappers: []
horizon: null
terminates: false
