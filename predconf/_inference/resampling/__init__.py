"""Permutations and the bootstrap: one engine, and the schemes that it runs."""
