defaults:
  - common
  - _self_

terminal: false # ask here instead of on a page
port: 0 # of the page; 0 takes a free one
questions: null # stop after this many, skipped ones included
