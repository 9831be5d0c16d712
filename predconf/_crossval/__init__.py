"""Training an estimator in folds, and training it again on shuffled rows."""
