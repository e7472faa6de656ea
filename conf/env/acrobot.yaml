kind: gym
id: Acrobot-v1
kwargs: {}
wrappers: []
horizon: null
terminates: true
