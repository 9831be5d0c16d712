"""The formula says which columns a file must have, and so which of its rows is the header."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from predconf._base import PredconfError, quoted
from predconf._design.formula import compile_expression, parse


def fold(name: object) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


@dataclass(frozen=True)
class Wanted:
    names: list[str]  # with any that may prove to be no column, such as TRUE
    labels: frozenset[str]  # those that are used as labels

    @classmethod
    def of(cls, text: str, numbers: Iterable[str | None], labels: Iterable[str | None]) -> Wanted:
        formula = parse(text)
        as_labels = [name for name in labels if name is not None]
        names = []

        def offer(name: str) -> bool:
            names.append(name)
            return False

        for source in (formula.outcome, *sum(formula.terms, ())):
            names += compile_expression(source, formula, offer).variables.values()
            as_labels += compile_expression(source, formula, lambda name: True).labels
        names += [name for name in (*numbers, *as_labels) if name is not None]
        return cls(list(dict.fromkeys(names)), frozenset(as_labels))

    def score(self, cells: Iterable[object]) -> int:
        return len(set(map(fold, self.names)).intersection(map(fold, cells)))

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """The column of each name that has one. The exact spelling wins over a similar one."""
        places = {}
        for name in self.names:
            exact = [i for i, cell in enumerate(header) if cell.strip() == name.strip()]
            similar = [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
            found = exact or [i for i in similar if header[i].strip() not in self.names]
            if len(found) > 1:
                raise PredconfError(
                    f"The file has {len(found)} columns named {name!r} "
                    f"(numbers {', '.join(str(i + 1) for i in found)}). Rename all but one."
                )
            if found:
                places[name] = found[0]
        return places

    def missing_header(self, first: object, remedy: str) -> PredconfError:
        return PredconfError(
            f"Found no header with the columns {quoted(self.names)}; the file starts "
            f"{str(first)[:60]!r}. Check the formula's names, {remedy}."
        )
