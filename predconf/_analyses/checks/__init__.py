"""This package checks a fit's assumptions, and flags the failures that threaten its test.

Each check returns a `Verdict`. A flagged one has a finding, whose "remedy" holds the arguments that
would cure it. A fault is "at stake" or "overturns" where it could take significance away.

An omitted term is "material" if it moves the prediction's z enough to matter. A "candidate" is a
column that might give the rows' groups or times. A remedy with "refold" needs the cross-validation
to be run again on other folds. A "prescreen" is a quick, rough test that picks what to test in
full.
"""
