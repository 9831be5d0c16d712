"""This package has one class for each kind of outcome. No other package asks which kind it has.

An "observation" is a used row of the data. It is one "fitted row" too, except in a multinomial
model, which "stacks" one for each class. An outcome's `levels` are the sets of fitted rows that
share a nuisance intercept, and its `units` those whose scores are dependent. "Grades" are ordered
categories. `base.Outcome` describes the members, and `_fit` explains `eta` and "coupled".
"""
