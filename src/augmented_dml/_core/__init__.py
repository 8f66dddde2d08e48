"""The final stage: arrays in, frozen records out. Knows no learner and no host."""
