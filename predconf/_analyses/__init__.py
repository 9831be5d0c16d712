"""This package answers checks, measures and follow-up questions with numbers, and no words.

`fits` are one data set's null, prediction, confound and full models. An `analysis` holds such fits
for each imputation and repeat. It is "typed" if it is of the user's own formula, and "corrected"
once the remedies of its checks are applied. A "guessed" correction rests on a column that the user
did not name. The "raw" prediction is the column as it was given.

A "shape" is a function of the confounds that the formula omits, so that its functional form is
misspecified. It is "named" if one curve or interaction describes it. Otherwise the check "leftover"
finds it, and it is "learned": estimated nonparametrically, and added as a confound. That confound
takes up part of a real increment too, and its "efficiency" is the share that it leaves.

A `direction` of an analysis is the sign of its slope. The `directions` of a `Nested` are columns:
the prediction's residuals on the confounds.

A `Finding` is a coded message, but in prose a "finding" is also a significant result. A "step" is
the `Finding` that records one correction. A prediction "leaks" if it reproduces the outcome, and
runs "backwards" if its slope has the sign that was not expected. A "drop" is a fall in deviance.
The "ceiling" is the increment just before a shape is learned.
"""
