kind: gym
id: Pendulum-v1
kwargs: {}
horizon: null
terminates: false
