kind: gym
id: null # Name-v0, or module:Name-v0 to import the module that registers it
kwargs: {} # for gymnasium.make
wrappers: [] # module:callable or module:callable(key=value), applied in order
horizon: null # the registered time limit, else 1000
terminates: true # false if only the time limit ends an episode
