"""Partition, tests, covariances, resampling and checks, on arrays alone."""
