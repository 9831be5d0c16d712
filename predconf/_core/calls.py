"""This module records how an analysis was asked for, so that advice can repeat it with a change."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from predconf._core.findings import Code, Rows
from predconf._storage import Storable

NO_REMEDY = "No remedy is known."
FIT_ALONE = "Fit this one prediction by itself, and read its conclusion."
#: What to change: arguments by name, `formula`, `drop` (some `Rows`), `permute`, `learned`, or
#: `instead` (a sentence, where no call would help). An argument of None is left out, and
#: `refold` says that other folds are needed first.
Remedy = Mapping[str, Any]

_CONSTRUCTORS = ("ols", "logit", "glm", "mnlogit", "coxph", "finegray", "ordinal", "clogit")
OF_FIT = (
    *("cov_type", "groups", "time", "strata", "folds", "repeats", "imputations"),
    *("expect", "correct"),
)
# The positional arguments that each function takes before the formula, and after the data.
_POSITIONAL = {
    "screen": ("", ", predictions"),
    "compare": ("", ", predictions"),
    "cross_validate": ("estimator, X, ", ""),
    "regions.searchlight": ("X, positions, ", ""),
}
# Advice that changes the argument in a key leaves out those in its list, which no longer apply.
_SUPERSEDED = {name: ["cov_type"] for name in ("groups", "time", "weight_type")}


def source_text(name: str, value: Any) -> str:
    """Write an argument as Python. An array or an object is written as a variable of its name."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list) and any(isinstance(item, Code) for item in value):
        return f"[{', '.join(source_text(name, item) for item in value)}]"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        short = (len(value) <= 60 and name == "prediction") or len(value) <= 2
        return json.dumps(value, ensure_ascii=False) if short else name
    return repr(value) if type(value) in (bool, int, float) else name


@dataclass(frozen=True)
class Call(Storable, kind="call"):
    """This records a call of predconf in Python. Its advice assumes the names ``pc``
    and ``data``.
    """

    function: str
    options: Mapping[str, str] = field(default_factory=dict)  # as source text

    def given(self, **options: Any) -> Call:
        """Add further arguments. Those that were left at their defaults are not repeated."""
        defaults = {"prediction": "pred", "missing": "drop", "family": "gaussian"}
        defaults |= {"cov_type": "nonrobust", "expect": "positive", "train": "raw"}
        if options.get("correct", False) is True:
            del options["correct"]
        texts = {
            name: source_text(name, value)
            for name, value in options.items()
            if value is not None and not (isinstance(value, str) and value == defaults.get(name))
        }
        return Call(self.function, {**self.options, **texts})

    def option(self, name: str, value: Any) -> str:
        """Write one argument as a note should refer to it, such as ``fit(groups="id")``."""
        text = f"{name}={source_text(name, value)}"
        return f"fit({text})" if self.function in _CONSTRUCTORS and name in OF_FIT else text

    @property
    def permutation(self) -> str:
        """This is how the user asks for a permutation test."""
        return "n_resamples=999" if self.function == "screen" else "permutation_test()"

    @property
    def summary(self) -> str:
        """This is how the user asks for the long summary."""
        return "summary()"

    @property
    def training(self) -> str:
        """This is how the user gives the rows that trained the model."""
        return "training="

    def advice(self, formula: str, remedy: Remedy) -> str:
        """Write this call with the remedy applied, as a line that runs as it is."""
        if "instead" in remedy:
            return str(remedy["instead"])
        if "learned" in remedy:
            single = self.function in (*_CONSTRUCTORS, "cross_validate")
            return f"{self.advice(formula, {'correct': None})}.conclusion" if single else FIT_ALONE
        changes = dict(remedy)
        function = self.function
        formula = changes.pop("formula", formula)
        data = "data"
        if changes.pop("refold", False):
            if not self._draws_folds(changes):
                return self._refold_first(changes)
            changes["cv"] = None  # the default folds respect groups and time
        if rows := changes.pop("drop", None):
            data = self._without(rows)
        constructor = function in _CONSTRUCTORS
        permute = changes.pop("permute", False)
        if permute and function == "screen":
            changes["n_resamples"] = 999
        elif permute and not constructor:
            return "Fit this one prediction by itself, and use its permutation_test()."
        gone = {other for name in changes for other in _SUPERSEDED.get(name, ())}
        options = {name: text for name, text in self.options.items() if name not in gone}
        options |= {name: source_text(name, value) for name, value in changes.items()}
        if rows and self._blanks(rows):
            options.pop("missing", None)
        options = {name: text for name, text in options.items() if changes.get(name, 0) is not None}
        if constructor and "family" in changes:
            function = "glm"
        of_fit = [
            f"{name}={options.pop(name)}" for name in OF_FIT if constructor and name in options
        ]
        leading = "X, labels, " if function.startswith("regions.") else ""
        before, after = _POSITIONAL.get(function, (leading, ""))
        named = "".join(f", {name}={text}" for name, text in options.items())
        line = f"pc.{function}({before}{source_text('formula', formula)}, {data}{after}{named})"
        if constructor:
            line += f".fit({', '.join(of_fit)})" + (".permutation_test()" if permute else "")
        return line

    def _draws_folds(self, remedy: Remedy) -> bool:
        """Say whether this function can make new folds itself, to suit the remedy."""
        in_regions = self.function.startswith("regions.") and "time" not in remedy
        return self.function == "cross_validate" or in_regions

    def _refold_first(self, remedy: Remedy) -> str:
        """Advise new folds, where the predictions were cross-validated outside predconf."""
        name, whole = (
            ("time", "unbroken stretches") if "time" in remedy else ("groups", "whole groups")
        )
        if self.function.startswith("regions."):
            return "Number some long stretches of the rows in a column, and give it as groups=."
        option = self.option(name, remedy[name])
        return f"Cross-validate again with folds of {whole}, then add {option}."

    def _blanks(self, rows: Rows) -> bool:
        """Say whether rows must be dropped by making their outcome missing.

        That is so where other arguments have a value for each row, and must stay aligned.
        """
        arrays = any(name == text for name, text in self.options.items())
        tables = self.function in _POSITIONAL or self.function.startswith("regions.")
        return rows.outcome is not None and (arrays or tables)

    def _without(self, rows: Rows) -> str:
        """Write the data without these rows, or without their outcome, which drops them
        everywhere.
        """
        data = "data"
        # Labels may be patients' numbers, and advice is written into reports.
        index: Any = rows.positions
        if rows.labels not in (None, rows.positions):
            index = f"data.index[{rows.positions}]"
        elif rows.labels is None:
            data = "pd.DataFrame(data).reset_index(drop=True)"
            index = rows.positions
        if not self._blanks(rows):
            return f"{data}.drop(index={index})"
        name = source_text("outcome", rows.outcome)
        return f"{data}.assign(**{{{name}: lambda x: x[{name}].drop(index={index})}})"

    def brief_advice(self, remedy: Remedy) -> str:
        """Write the change alone, as the ``advice`` column of `diagnose` gives it."""
        for name in ("formula", "instead"):
            if name in remedy:
                return str(remedy[name])
        if "drop" in remedy:
            return self._without(remedy["drop"])
        if "permute" in remedy:
            return "results.permutation_test()"
        if "learned" in remedy:
            return "correct=True" if "correct" in self.options else "results.conclusion"
        if "refold" in remedy and not self._draws_folds(remedy):
            return self._refold_first(remedy)
        text = ", ".join(
            f"{name}={source_text(name, value)}"
            for name, value in remedy.items()
            if value is not None and name != "refold"
        )
        if "refold" in remedy:
            return f"{text}, with the default cv"
        of_fit = self.function in _CONSTRUCTORS and set(remedy) <= set(OF_FIT)
        return f"model.fit({text})" if of_fit else text


@dataclass(frozen=True)
class CommandLine(Call, kind="command line"):
    """This records a call from the shell, and writes its advice as a command.

    `function` is the data file, and `flags` hold the values of each flag that was given.
    """

    flags: Mapping[str, list[str]] = field(default_factory=dict)

    def given(self, **options: Any) -> Call:
        return self

    def option(self, name: str, value: Any) -> str:
        flag = f"--{name.replace('_', '-')}"
        # After a space, a value that starts with a dash would be read as a flag.
        joint = "=" if str(value).startswith("-") else " "
        return flag if value is True else f"{flag}{joint}{shlex.quote(str(value))}"

    @property
    def permutation(self) -> str:
        return "--permutations 9999"

    @property
    def summary(self) -> str:
        return "--summary"

    @property
    def training(self) -> str:
        return "--training FILE"

    def advice(self, formula: str, remedy: Remedy) -> str:
        if "instead" in remedy:
            return str(remedy["instead"])
        if "refold" in remedy:
            return self._refold_first(remedy)
        if isinstance(remedy.get("time"), Code):
            return "Add a column with each row's time, and name it in --time, beside --groups."
        changes = dict(remedy)
        formula = changes.pop("formula", formula)
        if rows := changes.pop("drop", None):
            return f"Correct or remove the file's row(s) {', '.join(map(str, rows.labels))}."
        if changes.pop("permute", False):
            changes["permutations"] = 9999
        if changes.pop("learned", False):
            changes["no_correct"] = None
        gone = {other for name in changes for other in _SUPERSEDED.get(name, ())}
        flags: dict[str, list[Any]] = {
            name: values for name, values in self.flags.items() if name not in gone
        }
        words = ["predconf fit", shlex.quote(self.function), shlex.quote(formula)]
        flags |= {
            name: value if isinstance(value, list) else [value] for name, value in changes.items()
        }
        for name, values in flags.items():
            words += [self.option(name, value) for value in values or [True] if value is not None]
        return " ".join(words)
