"""From files and frames to data."""
