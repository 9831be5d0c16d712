"""This package holds estimates with their errors, and the rules that combine several of them."""
