"""This package turns a formula and a table into checked arrays."""
