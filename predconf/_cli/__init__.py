"""This package is the command line. A user's mistake ends in one line and exit status 2."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from predconf._base import PredconfError, PredconfWarning
from predconf._cli import commands
from predconf._cli.arguments import parse_arguments
from predconf._interrupt import finish_loading

# The library's messages name Python's arguments.
_NAMED = "prediction|weights|groups|blocks|offset|event|cause|strata|folds|horizon"
_NAMED += "|prevalence|threshold|time"
_AS_FLAGS = {
    r"\btraining=": "--training",
    r"\bneeds correct=True": "cannot go with --no-correct",
    r"\bfit\(folds=\.\.\.\)": "--folds",
    r" Outside objects come in through context=\.": "",
    r", or pass a Python function in context=| Pass a function in context=\.": "",
    r'\bfit\((groups="\w+")\)': r"\1",
    r"\bfit\(groups=\.\.\.\)(?:\.test\(\))?": "--groups",
    r'(?:fit\()?cov_type="(\w+)"\)?': r"--cov-type \1",
    r'\b(family|groups)="(\w+)"': r"--\1 \2",
    r"""\bweight_type=["'](\w+)["']""": r"--weight-type \1",
    rf"\b({_NAMED})=(?=[\s.,;])": r"--\1",
    r"\b(event|cause)=(?=['\d])": r"--\1 ",
    r"\bcov_type=(?=\.)": "--cov-type",
    r"\bpermutation_test\(\)": "--permutations",
    r"\(first at index ": "(first at row ",
    r"^n_resamples ": "The number of resamples ",
    r"the binomial family \(logit\)": "--family binomial",
    r"the multinomial \(mnlogit\)": "--family multinomial",
    r"\bUse coxph, or ": "Use ",
    r"\buse coxph or clogit\b": "use --family cox or --family clogit",
    r"Use test\(\), or retrain with cross_validate": "Leave out --permutations",
    r"\buse mnlogit\b": "use --family multinomial",
    r"\bmark (it|them) as missing\b": r"mark \1 as missing with --na",
}


def _tell(kind: str, message: object) -> None:
    """Print an error or a warning on one line, with flags in place of Python's arguments."""
    text = " ".join(str(message).split())
    for pattern, flag in _AS_FLAGS.items():
        text = re.sub(pattern, flag, text)
    print(f"predconf: {kind}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` gives, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every encoding has Δ
    try:
        finish_loading()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PredconfWarning)
            options = parse_arguments(argv)
            output = commands.demo() if options.command == "demo" else commands.fit(options)
        # Other libraries' warnings are about code, which the user of a command cannot change.
        ours = (
            str(warning.message)
            for warning in caught
            if issubclass(warning.category, PredconfWarning)
        )
        for message in dict.fromkeys(ours):
            _tell("warning", message)
        print(output, flush=True)
    except PredconfError as error:
        _tell("error", error)
        return 2
    except MemoryError:
        _tell("error", "Out of memory. Use fewer rows or terms.")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as head, has left. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
