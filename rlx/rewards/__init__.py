"""Reward learners: the adversarial ones, and feature pre-training for ranked episodes."""
