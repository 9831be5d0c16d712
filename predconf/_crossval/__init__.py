"""This package cross-validates scikit-learn estimators, and scores them beyond the confounds.

A "round" is a run of folds that test no row twice, such as one repeat of k folds. A "learner" is an
estimator with its features and folds. An "order" is a permutation of the features' rows.
Predictions are "paired" if each fold's model also predicts the fold before it. Their difference
gives the "instability": the share of a prediction's residual variance that other training rows
would change. A prediction is "plain" if it enters the formula in no function or interaction.
"""
