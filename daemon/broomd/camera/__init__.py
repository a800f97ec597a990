"""`broomd camera`: the process that feeds a daemon. It runs on the light install, on Windows too."""
