"""This package computes the partition, tests, covariances, resamples and checks, on arrays."""
