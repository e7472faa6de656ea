"""The parts of `algo=prefs`."""
