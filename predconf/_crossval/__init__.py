"""This package cross-validates scikit-learn estimators, and scores them beyond the confounds."""
