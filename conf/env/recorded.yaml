kind: recorded # no simulator: the spaces are read from demos=
