"""A design joined to an outcome: its four fits, their coefficients and their hand-over."""
