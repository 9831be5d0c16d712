"""This package holds the public objects: constructors, results, and follow-up analyses.

The "print" is the short text that printing a result shows, and the "summary" is the longer one. The
formula "as typed" is the user's own, before any correction. An `answer` holds the numbers of the
conclusion, and its `steps` record the corrections. A flag is "cured" if a correction removed its
cause. `_analyses` explains "shape", "finding", "leaks" and "backwards".
"""
