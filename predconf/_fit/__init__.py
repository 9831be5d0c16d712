"""This package fits penalised generalised linear models, on arrays alone.

Arrays keep the data's rows on their last axis, and leading axes index a batch of models. `eta` is
the linear predictor, W the working weights, and H = X'WX + penalty the penalised information. A
`space` is the column space of a model matrix X. A factor is "absorbed" when it is held as integer
codes and eliminated from the normal equations, as fixed effects are in econometrics. Rows are
"coupled" when W is not diagonal, as in a Cox model.

A `mix` is the matrix of a Gram-Schmidt step: `mix @ columns` are orthogonal, and the row of an
aliased column is zero. A "direction" is a vector with a value for each row, along which eta can
move.

The "levels" of a space are those of its absorbed factor, and its other columns are "dense". The
"raw" columns are those of the model matrix, before they are centred and made orthonormal. A "drop"
is the fall in penalised deviance when columns are added.
"""
