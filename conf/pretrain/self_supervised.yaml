defaults:
  - all
  - _self_

ranking: 0
