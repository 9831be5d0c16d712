"""The records that every layer shares, with the limits, seeds and workers."""
