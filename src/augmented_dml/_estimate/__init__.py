"""The front door: from a table to an estimate, with no host."""
