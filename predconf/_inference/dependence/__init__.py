"""This package says how rows depend on each other, and what follows for errors and resampling."""
