"""Many predictions or outcomes against one set of confounds."""
