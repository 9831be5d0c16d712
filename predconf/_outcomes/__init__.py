"""This package has one class for each kind of outcome. No other package asks which kind it has."""
