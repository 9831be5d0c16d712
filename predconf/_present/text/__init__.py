"""This package puts findings and results into words."""
