"""The formula says which columns a file must have, and so which of its rows is the header."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from predconf._base import PredconfError, quoted
from predconf._formula.syntax.formula import parse
from predconf._formula.syntax.names import codes_in, prefixes, uses_in


def normalized(name: object) -> str:
    """Return a name without its letter case, stray spaces, and the # that may open a header."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().lstrip("#").split())


def header_rows(skip_rows: int | None, count: int = 10**9) -> range:
    """Return the positions of the rows that may be the header."""
    return range(count)[:50] if skip_rows is None else range(count)[skip_rows : skip_rows + 1]


@dataclass(frozen=True)
class WantedColumns:
    """These are the columns that the formula and the flags name, and how each is used."""

    names: list[str]  # with any that may prove to be no column, such as TRUE
    labels: frozenset[str]  # those whose values name categories, such as sites
    coded: frozenset[str]  # those that are compared with numbers, or turned into numbers
    everything: bool  # the formula has a dot, which stands for all other columns
    imputations: str | None = None  # the column that numbers the imputations

    @classmethod
    def of(
        cls, text: str, numbers: Iterable[str | None], labels: Iterable[str | None]
    ) -> WantedColumns:
        """Collect the formula's names, and the flags' columns of `numbers` and of `labels`."""
        formula = parse(text)
        uses = [
            use for tree in (*formula.trees.values(), *formula.removed) for use in uses_in(tree)
        ]
        as_labels = [*(use.name for use in uses if use.role == "label"), *filter(None, labels)]
        names = [
            *(prefix for use in uses for prefix in prefixes(use)),
            *filter(None, numbers),
            *as_labels,
        ]
        coded = frozenset(name for tree in formula.trees.values() for name in codes_in(tree))
        return cls(list(dict.fromkeys(names)), frozenset(as_labels), coded, formula.has_dot)

    def score(self, cells: Iterable[object]) -> int:
        """Count the wanted names among a row's cells."""
        return len(set(map(normalized, self.names)).intersection(map(normalized, cells)))

    def best(self, scores: Mapping[Any, tuple[int, ...]], first: object, flags: str) -> Any:
        """Return the candidate header that scores highest.

        If none has a wanted name, the error quotes the file's `first` row and suggests `flags`.
        """
        if not any(score[0] for score in scores.values()):
            raise PredconfError(
                f"Found no header with the columns {quoted(self.names)}; the file starts "
                f"{str(first)[:60]!r}. Check the formula's names, or {flags}."
            )
        return max(scores, key=scores.__getitem__)

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """Find the position of each name in the header. An exact spelling beats a similar one."""
        header = [cell.strip() for cell in header]
        alike = defaultdict(list)
        places: dict[str, int] = {}
        for place, cell in enumerate(header):
            alike[normalized(cell)].append(place)
        for name in [*self.names, *filter(None, header if self.everything else ())]:
            exact = [i for i in alike[normalized(name)] if header[i] == name.strip()]
            found = exact or [i for i in alike[normalized(name)] if header[i] not in self.names]
            if len(found) > 1:
                raise PredconfError(
                    f"The file has {len(found)} columns named {name!r} "
                    f"(numbers {', '.join(str(i + 1) for i in found)}). Rename all but one."
                )
            if found and (name in self.names or found[0] not in places.values()):
                places[name] = found[0]
        return places
