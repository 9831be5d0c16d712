"""This package checks a fit's assumptions, and flags the failures that threaten its test.

Each check returns a `Verdict`. A flagged one has a finding, whose "remedy" holds the arguments that
would cure it. A fault is "at stake" or "overturns" where it could take significance away.
"""
