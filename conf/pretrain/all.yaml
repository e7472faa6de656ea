# The weights of the five losses; 0 turns one off.
vae: 10.0
temporal: 4.0
inverse: 0.53
forward: 1.0
ranking: 1.0
sparsity: 0.03 # on vectors, the cost of each observed value that the ranking reward depends on
losses: [] # plug-ins, each as name or name(key=value)

pairs: 8 # of snippets, per update
snippet_min: 50
snippet_max: 99
frames: 8 # encoded per snippet, evenly spaced; null for all
episode_frames: 64 # vectors are compared as whole episodes, by this many steps of each; null for snippets
shift: 3 # move each pair of pixel snippets by up to this many pixels
windows: 16 # steps per update for the self-supervised losses
lr: 3.0e-4
weight_decay: 0.01
