"""Policies, and the ways to train, play and plan them."""
