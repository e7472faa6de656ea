kind: tabular
file: null # an .npz: transitions[S, A, S], features[S, K], gamma; optionally start[S], true_weights[K]
horizon: 20
demonstrator: auto # optimal, boltzmann or random; auto is random for brex, which ranks them, else optimal
demonstrator_beta: 10.0
demonstrations: 20
