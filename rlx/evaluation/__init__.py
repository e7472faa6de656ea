"""Measuring policies, judging them, and comparing rewards."""
