defaults:
  - common
