"""This package holds the drawing functions. Each takes numbers and axes, and knows no model."""
