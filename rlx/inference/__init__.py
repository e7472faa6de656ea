"""Posteriors over linear rewards: priors, likelihoods, samplers and bounds. Nothing here imports torch."""
