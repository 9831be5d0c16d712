"""This package checks a fit's assumptions, and flags the failures that threaten its test."""
