"""This package says how rows depend on each other, and what follows for errors and resampling.

A row's "influence" is its contribution to the error of an estimate, and a sandwich is the
cross-product of the influences, summed within units. Rows are "coupled" if they share a risk set, a
matched set or thresholds. A fit's `hat` is a pair, often named (dense, level): the hat matrix is
dense'dense, plus level_i * level_j where rows i and j share a level of the absorbed factor.
"""
