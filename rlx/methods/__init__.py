"""One file for each method, with its settings, and the parts that several share."""
