kind: gym
id: Ant-v5
kwargs: {}
horizon: null
terminates: true
