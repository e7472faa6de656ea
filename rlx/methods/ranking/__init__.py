"""What Bayesian REX, T-REX and D-REX share."""
