"""This package gives R's types, operators and functions, on whole columns."""
