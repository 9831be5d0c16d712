"""These modules find, and adjust for, a shape of the confounds that no formula describes."""
