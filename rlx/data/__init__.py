"""Demonstrations: a reader for each format, the checks that all of them pass, and recording."""
