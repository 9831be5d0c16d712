"""Splines, smooths, contrasts and the other model terms. Only these import formulaic."""
