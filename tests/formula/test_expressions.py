"""Expressions that make_expressions.R drew have R's value in every row."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from predconf._design.table import Table
from predconf._design.variables import Variables
from predconf._formula.syntax.formula import parse
from predconf._formula.terms.expression import Expression, Scope

PATH = os.environ.get("PREDCONF_EXPRESSIONS", Path(__file__).with_name("expressions.json"))
STORED = json.loads(Path(PATH).read_text())
TYPES = {"x": float, "z": float, "i": "Int64", "j": "Int64", "a": "boolean", "b": "boolean"}
TABLE = Table(pd.DataFrame(STORED["data"]).astype(TYPES))


def evaluate(expression):
    """On all rows, as a design would refuse the infinite values that many of these have."""
    text = f"I({expression}) ~ 1"
    formula = parse(text)
    names = Variables(text, formula, TABLE, {}, {})
    scope = Scope(names.roots, names.read([]).__getitem__, {}, TABLE.nrows)
    return Expression(formula.trees[formula.outcome], text, scope).result, formula.outcome


@pytest.mark.parametrize("expression", STORED["answers"])
def test_an_expression_has_rs_values_and_type(expression):
    answer = STORED["answers"][expression]
    expected = [np.nan if x == "NA" else float(x) for x in answer["values"]]
    column, label = evaluate(expression)
    np.testing.assert_allclose(column.values, expected, rtol=1e-11, atol=1e-12)
    # R's ifelse() takes no type from a branch that no row chooses. Here new rows might choose it.
    assert column.logical == answer["logical"] or (answer["logical"] and "ifelse" in expression)
    # Advice and saved models repeat the label, so it must mean the same.
    np.testing.assert_array_equal(evaluate(label)[0].values, column.values)
