"""Follow-up analyses of fitted predictions."""
