"""This package makes splines, smooths, contrasts and other terms. It alone imports formulaic.

What a term "learns" from the fitted rows, such as its knots or levels, is kept for new rows. A
"summary" is a result with no value for each row, such as a mean. "Outside" code is any Python that
is not one of predconf's own functions. A "root" is the column, constant, function or object of
`context` that a name starts with.
"""
