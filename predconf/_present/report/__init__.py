"""Reports in each file format."""
