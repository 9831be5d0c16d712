"""Formula and data frame to checked arrays. The only importer of formulaic."""
