"""The figures of a fit: which numbers each one draws, and its caption."""
