kind: gym
id: CartPole-v1
kwargs: {}
wrappers: []
horizon: null
terminates: true
