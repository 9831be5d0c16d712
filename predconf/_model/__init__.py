"""This package joins a design to an outcome, and fits the null, confound and full models."""
