kind: random_mdp
states: 16
actions: 4
successors: 3 # of each state and action
features: 4
gamma: 0.9
seed: 0 # of the world
horizon: 20
demonstrator: auto # optimal, boltzmann or random; auto is random for brex, which ranks them, else optimal
demonstrator_beta: 10.0
demonstrations: 20
