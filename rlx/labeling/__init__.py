"""Asking a person: choosing questions, the page, the terminal."""
