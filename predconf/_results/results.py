"""The results of one prediction."""

from __future__ import annotations

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from predconf._core.arguments import Censoring
from predconf._core.calls import Call
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._model.options import FitOptions
from predconf._model.to_pygam import to_pygam
from predconf._model.to_statsmodels import to_statsmodels
from predconf._present.document import Section, Summary
from predconf._present.report.writing import check_destination, write_report
from predconf._results.permutation import PermutationResults, permute_fixed
from predconf._results.questions import Questions
from predconf._results.report import Contents, report_section
from predconf._results.summary import summarize

if TYPE_CHECKING:
    from predconf._results.model import Model


class Results(Questions, kind="results"):
    """What a prediction explains beyond the confounds. Made by `Model.fit`."""

    def __init__(self, model: Model, options: FitOptions, call: Call) -> None:
        self._model, self._options, self._call = model, options, call

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis.of(self._model._setup, self._options, self._call)

    @property
    def model(self) -> Model:
        """The formula and its data, which can be fitted again with other options."""
        return self._model

    def _record(self) -> dict[str, Any]:
        # The checks are stored, as they may have looked at columns that are not.
        return self._arguments() | {"verdicts": self._verdicts, "follow_ups": self._follow_ups}

    def _arguments(self) -> dict[str, Any]:
        """Those of its constructor, as they are stored."""
        return {"model": self._model, "options": self._options, "call": self._call}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        known = {f"_{name}": record.pop(name) for name in ("verdicts", "follow_ups")}
        results = cls(**record)
        vars(results).update(known)
        return results

    def permutation_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Any = None,
        groups: Any = None,
        alternative: str = "two-sided",
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Test the prediction by permuting the confound model's residuals.

        The statistic is studentised, so the test holds under unequal variances. Its very
        small p-values then need `blocks`.

        :param blocks: shuffle only within these, such as sites.
        :param groups: rows that move as one, such as families. The default is the fit's.
        :param rng: a seed or a numpy generator. It fixes the result for every `n_jobs`.
        """
        result = permute_fixed(
            self._analysis, n_resamples, blocks, groups, alternative, rng, n_jobs
        )
        return self._kept("permutation", result)

    def summary(self) -> Summary:
        """The finding with its tables, flags and notes. It runs `diagnose`."""
        return summarize(self)

    def report(
        self,
        path: str | PathLike[str],
        *,
        horizon: float | None = None,
        threshold: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
        by: Any = None,
        n_resamples: int | None = None,
    ) -> None:
        """Write a report: ``.html``, ``.tex``, ``.md`` or ``.docx``; or its tables alone as
        ``.xlsx`` or ``.csv``.

        It has the participants, discrimination, calibration and net benefit, and the latest of
        each follow-up that was run on this result.

        :param horizon: as in `metrics`, and so are `threshold`, `prevalence` and `censoring`.
            Each defaults to what the latest follow-ups were given.
        :param by: the column that names each row's centre. It adds `meta`.
        :param n_resamples: draws for the intervals. The default is those that were already made,
            or else 999 where that takes under a minute or so.
        """
        check_destination(path)
        given = {
            "horizon": horizon,
            "threshold": threshold,
            "prevalence": prevalence,
            "censoring": censoring,
        }
        contents = Contents.of(self, given, by, n_resamples)
        write_report(path, [self._section(contents), *contents.sections])

    def _section(self, contents: Contents | None = None) -> Section:
        return report_section(contents or Contents.of(self))

    def _for_handover(self, name: str) -> Evaluation:
        self._analysis.require_one_fit(name, "Use test() and coefficients.")
        return self._analysis.first

    def to_statsmodels(self) -> Any:
        """The full model, fitted by statsmodels on the same rows and columns."""
        return to_statsmodels(self._for_handover("to_statsmodels()"))

    def to_pygam(self) -> Any:
        """A fitted pygam model with the same terms. It needs the ``pygam`` extra."""
        return to_pygam(self._for_handover("to_pygam()"))
