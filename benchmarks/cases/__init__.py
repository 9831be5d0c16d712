"""Each module here is a group of cases, which it lists in ``CASES``. See `benchmarks.case`."""

from importlib import import_module
from pkgutil import iter_modules

from benchmarks.case import Case


def all_cases() -> dict[str, Case]:
    """By ``group.name``."""
    return {
        f"{group.name}.{case.name}": case
        for group in iter_modules(__path__)
        for case in import_module(f"{__name__}.{group.name}").CASES
    }
