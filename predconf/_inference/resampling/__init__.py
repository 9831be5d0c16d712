"""This package runs permutation tests and the bootstrap: one engine, and several schemes."""
