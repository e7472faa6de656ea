defaults:
  - common
  - _self_

video: false # write a clip of each policy, with the learned reward traced beneath it
