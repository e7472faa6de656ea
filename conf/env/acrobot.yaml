kind: gym
id: Acrobot-v1
kwargs: {}
horizon: null
terminates: true
