kind: gym
id: CartPole-v1
kwargs: {}
horizon: null
terminates: true
