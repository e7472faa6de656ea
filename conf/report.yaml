defaults:
  - common
  - _self_

runs: null # folders to search; outputs by default. Any other key that you type chooses among their runs
out: null # a folder for report.html, outputs by default; or a file: .html, .csv, .tex, .md, .pdf, .svg or .png
