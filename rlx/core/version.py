"""The release, and when the process began."""

import time

__version__ = "0.2.0"

STARTED = time.monotonic()
"""As nearly as Python can tell without asking the operating system."""
