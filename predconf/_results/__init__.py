"""This package holds the public objects: constructors, results, and follow-up analyses."""
