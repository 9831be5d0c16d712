"""This package computes the numbers that the figures of a fit show."""
