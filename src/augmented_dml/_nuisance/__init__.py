"""The first stage: cross-fitting, the g mode and the pool. Knows no host."""
