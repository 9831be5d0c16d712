"""This package writes reports in each file format."""
