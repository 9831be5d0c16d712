"""The README shows what its example prints."""

import doctest
import textwrap
from pathlib import Path


def test_the_readme_shows_todays_summary():
    text, names = (Path(__file__).parents[2] / "README.rst").read_text("utf-8"), {}
    for example in doctest.DocTestParser().get_examples(text):
        exec(example.source, names)
    assert textwrap.indent(repr(names["results"]), "    ") in text
