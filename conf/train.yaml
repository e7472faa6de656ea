defaults:
  - common
  - _self_

port: 0 # of the page where a person answers algo=prefs; 0 is any free one
