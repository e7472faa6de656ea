"""One file for each method, with its settings. None imports torch until it trains, so mistakes are named at once."""
