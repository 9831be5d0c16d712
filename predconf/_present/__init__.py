"""This package makes words, tables, plots and reports of numbers that were computed below it."""
