defaults:
  - common
  - _self_

out: null # policy.zip in the run folder
