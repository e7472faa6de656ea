defaults:
  - all
  - _self_

vae: 0
temporal: 0
inverse: 0
forward: 0
