"""This package joins a design to an outcome, and fits the null, confound and full models.

An "observation" is a used row of the data. It is one "fitted row" too, except in a multinomial
model, which has one for each class. Repeats or imputations are "stacked" if one table holds them
one below another. A "remark" is a note on the data or the model, which raises no warning. `_fit`
explains `space`, "absorbed" and "coupled".
"""
