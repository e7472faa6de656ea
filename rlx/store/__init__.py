"""What rlx keeps on disk, and how it gets there safely."""
