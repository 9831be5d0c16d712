"""Estimates with their uncertainty, the rules that combine them, and their p-values."""
