defaults:
  - common
  - _self_

runs: null # folders to search; outputs by default. Any other key that you type chooses among their runs
out: null # the page, or a folder for report.html; outputs by default
