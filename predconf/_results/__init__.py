"""The public objects: the constructors, the results, and what their questions return."""
