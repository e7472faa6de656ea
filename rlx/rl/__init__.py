"""Improving a policy, by PPO, SAC or cloning; and Stable-Baselines3's zips."""
