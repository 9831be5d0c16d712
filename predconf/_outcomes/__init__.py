"""One class for each kind of outcome. Nothing else asks which kind it has."""
