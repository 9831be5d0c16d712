"""The model constructors, and the results of one prediction."""
