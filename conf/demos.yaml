defaults:
  - common
  - _self_

policy: null # record from a run folder, a checkpoint, an SB3 zip, noop, random or keyboard
checkpoints: null # record from this many of a run's checkpoints, earliest first
sample: false # draw actions instead of taking the most likely ones
out: null # .npz, .h5, .jsonl (Atari), or a Minari folder
