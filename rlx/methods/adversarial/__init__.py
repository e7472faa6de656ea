"""What GAIL and AIRL share."""
