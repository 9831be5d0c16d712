"""This package turns a formula and a table into checked arrays.

A "source" is the text of one expression in a formula, such as ``s(age)`` or ``sex``. A term is a
tuple of sources, which has several for an interaction. The "given" rows are those of the user's
table, and the "used" ones are those that are fitted.

A "lookup" is a source that is just a name. The "wrappers" of an expression are the links and bases
around it, and its "core" is what they enclose. A "recipe" is a design as plain data, for storing.
"""
