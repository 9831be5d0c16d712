"""This package tests many predictions or outcomes against one set of confounds."""
