"""These modules find, and adjust for, a shape of the confounds that no formula describes.

A "shape" is a function of the confounds that the formula omits. A variable's "shared" part is what
rows with similar confounds have in common, and the rest is each row's "own" part. A `space` is a
`kernel.ConfoundSpace`, and a "block" is a subset of the rows that is small enough to decompose.
"""
