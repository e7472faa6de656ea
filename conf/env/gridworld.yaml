kind: gridworld
size: 6
features: 4
slip: 0.0 # the chance that a move goes sideways
terminals: [] # cells, numbered row by row from 0
gamma: 0.9
seed: 0 # of the world
horizon: 20
demonstrator: auto # optimal, boltzmann or random; auto is random for brex, which ranks them, else optimal
demonstrator_beta: 10.0
demonstrations: 20
