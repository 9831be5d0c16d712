"""Every public name has help that a newcomer can use, with an example that runs."""

import doctest
import inspect
import re
from functools import cached_property

import matplotlib.pyplot as plt
import pytest

import predconf as pc
from predconf._core.parameters import with_shared_parameters


def members_of(cls):
    """Its public methods and properties, less those that it inherits from another library."""
    for name in (x for x in dir(cls) if not x.startswith("_") or x == "__call__"):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property | cached_property):
            function = member.fget if isinstance(member, property) else member.func
        else:
            function = member
        if inspect.isfunction(function) and function.__module__.startswith("predconf"):
            yield function, inspect.getdoc(member) or "", function is member


def public_names(*modules):
    """Each name with its object, its help, and whether it is called. Inherited ones come once."""
    found = {}
    for module in modules:
        for value in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(value):
                found[value.__name__] = value, inspect.getdoc(value) or "", True
            elif inspect.isclass(value):
                found[value.__name__] = value, inspect.cleandoc(value.__doc__ or ""), False
                found |= {x[0].__qualname__: x for x in members_of(value)}
    return found


def faults_of(value, text, called):
    if ">>> " not in text:
        yield "It has no example."
    if not text.split("\n\n")[0].endswith((".", "?")):
        yield "It does not begin with a sentence."
    for name in getattr(value, "__dataclass_fields__", ()):
        if not name.startswith("_") and f":ivar {name}:" not in text:
            yield f"The attribute {name} is not described."
    if not called:
        return
    signature = inspect.signature(value)
    parameters = {name: x for name, x in signature.parameters.items() if name != "self"}
    described = re.findall(r"^:param (\w+):", text, re.MULTILINE)
    for name, parameter in parameters.items():
        if name not in described:
            yield f"{name} is not described."
        if parameter.annotation is parameter.empty or re.search(
            r"\bAny\b", str(parameter.annotation)
        ):
            yield f"{name} has no precise type."
    for name in (x for x in described if x not in parameters):
        yield f"{name} is described, but is no parameter."
    if signature.return_annotation not in (None, "None") and ":returns:" not in text:
        yield "It does not say what it returns."


def failed_examples(name, text):
    """The report of each example that fails. They start with no names, as a new prompt does."""
    reports = []
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    runner.run(examples, out=reports.append)
    plt.close("all")
    return reports


PUBLIC = public_names(pc, pc.simulate, pc.datasets, pc.regions)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_help_is_complete_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some examples write a report
    value, text, called = PUBLIC[name]
    assert list(faults_of(value, text, called)) == []
    reports = failed_examples(name, text)
    assert not reports, "".join(reports)


def test_poor_help_is_noticed():
    def function(size: "Any | None", data) -> int: ...  # noqa: F821

    assert list(faults_of(function, "A fragment\n\n:param rows: gone.", True)) == [
        "It has no example.",
        "It does not begin with a sentence.",
        "size is not described.",
        "size has no precise type.",
        "data is not described.",
        "data has no precise type.",
        "rows is described, but is no parameter.",
        "It does not say what it returns.",
    ]
    assert len(failed_examples("wrong", ">>> 1 + 1\n3\n>>> pc.ols\n")) == 2
    assert {"logit", "Quantities.partition", "Scorer.__call__", "situation"} <= set(PUBLIC)


def test_shared_help_fills_the_gaps_in_the_order_of_the_signature():
    @with_shared_parameters
    def function(ax, unknown, rng):
        """Draw.

        :param rng: its own text,
            on two lines.
        :returns: nothing.
        """

    assert function.__doc__.splitlines() == [
        "Draw.",
        "",
        ":param ax: the matplotlib axes to draw on. By default a new figure is made.",
        ":param rng: its own text,",
        "    on two lines.",
        ":returns: nothing.",
    ]
