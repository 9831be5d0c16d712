"""A formula and a table become checked arrays."""
