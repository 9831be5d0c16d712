"""A program written against a release keeps working, and gets the same numbers."""

import json
from pathlib import Path

import pytest
from released_surface import surface

RECORDS = sorted(Path(__file__).parent.glob("*.json"))


def signature_breaks(old, new):
    positional = [x for x in old if x[1] == "POSITIONAL_OR_KEYWORD"]
    if [x[:2] for x in new[: len(positional)]] != [x[:2] for x in positional]:
        yield "its positional arguments moved"
    now = {name: (kind, default) for name, kind, default in new}
    for name, kind, default in old:
        if kind.startswith("VAR"):
            continue
        if name not in now:
            yield f"{name} is gone"
        # A default of None may stand for the old default, which the recorded numbers check.
        elif default is not None and now[name][1] not in (default, "None"):
            yield f"the default of {name} changed"
    for name in now.keys() - {x[0] for x in old}:
        if now[name][1] is None and not now[name][0].startswith("VAR"):
            yield f"{name} is new, and required"


def breaks(old, new, path=""):
    if isinstance(old, dict):
        for key, value in old.items():
            if key in new:
                yield from breaks(value, new[key], f"{path}/{key}")
            else:
                yield f"{path}/{key} is gone"
    elif isinstance(old, list):
        yield from (f"{path}: {x}" for x in signature_breaks(old, new))
    elif old is not None and new != pytest.approx(old, rel=1e-6, abs=1e-9, nan_ok=True):
        yield f"{path} was {old}, and is {new}"


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.stem)
def test_the_release_still_holds(record):
    assert list(breaks(json.loads(record.read_text()), surface())) == []


def test_a_break_is_noticed():
    argument = ["a", "POSITIONAL_OR_KEYWORD", "1"]
    old = {"name": None, "number": 1.0, "call": [argument]}
    new = {"number": 1.001, "call": [["b", "POSITIONAL_OR_KEYWORD", None], argument]}
    assert len(list(breaks(old, new))) == 4
