"""What every method is, what it is handed, and what it leaves."""
