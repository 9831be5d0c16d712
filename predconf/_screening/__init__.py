"""This package tests many predictions or outcomes against one set of confounds.

One such run is a "screen". It is a "map" if its columns have neighbours, as the points of a time
course do. `_analyses.many` explains the "probes" by which it is checked.
"""
