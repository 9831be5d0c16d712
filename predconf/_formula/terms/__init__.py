"""This package makes splines, smooths, contrasts and other terms. It alone imports formulaic."""
