"""This package computes the partition, tests, covariances, resamples and checks, on arrays.

A "block" is the columns that are added to a model and tested together. A "direction" is a vector
with a value for each row, along which the linear predictor can move: usually a column of the
prediction, less its fit on the confounds. The score along it is the sum of the rows'
"contributions". A "unit" is a set of rows that is independent of the others, such as a cluster.
`_fit` explains `space`, `mix`, "absorbed" and "coupled".
"""
