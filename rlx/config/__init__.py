"""From overrides to a checked job, and from a job to its run folder."""
