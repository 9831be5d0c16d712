"""This package holds the records that every layer shares, and the size limits, seeds
and workers.
"""
