"""The commands, each a function from a job to a result."""
