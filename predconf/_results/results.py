"""This module holds `Results`, which are what a fit says of one prediction."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from predconf._analyses.cured_warnings import overdue_warnings
from predconf._core.arguments import Alternative, Censoring, Column, Seed
from predconf._core.calls import Call
from predconf._core.conclusion import Answer
from predconf._core.parameters import with_shared_parameters
from predconf._model.analysis import Analysis
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions
from predconf._model.to_pygam import to_pygam
from predconf._model.to_statsmodels import to_statsmodels
from predconf._present.document import Section, Summary
from predconf._present.report.writing import check_destination, check_title, write_report
from predconf._present.text import phrases
from predconf._present.text.sentences import warn_of
from predconf._results.familiar import FamiliarMembers
from predconf._results.permutation import PermutationResults, permute_fixed
from predconf._results.questions import Questions
from predconf._results.report import report_sections
from predconf._results.report_contents import Contents
from predconf._results.summary import brief, summarize
from predconf._results.updating import Updating, refit_stored

if TYPE_CHECKING:
    from predconf._results.model import Model


class Results(Questions, FamiliarMembers, Updating, kind="results"):
    """These results say how much of the outcome a prediction explains beyond the confounds.

    `Model.fit` makes them. Print them to read the conclusion, and call `summary` for more.

    - `conclusion` is the answer to publish: the `increment`, its interval, and one `test`.
    - `partition`, `effect`, `metrics`, `bootstrap` and `permutation_test` describe the formula as
      typed.
    - `diagnose`, `robustness` and `measurement_error` say how far it can be trusted.
    - `plot`, `report` and `to_dict` present it.

    The label ``prediction`` has two meanings. In `partition` it is the increment, which is what the
    prediction adds to the confounds. In `explained` and `metrics` it is the prediction alone, with
    no confounds taken out.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
    >>> print(results.partition["prediction"].round(3))  # beyond the confounds
    0.137
    >>> print(results.explained["prediction"].round(3))  # alone
    0.324
    """

    def __init__(self, model: Model, options: FitOptions, call: Call) -> None:
        self._model = model
        self._options = options
        self._call = call

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis.of(self._model._confound_model, self._options, self._call)

    @cached_property
    def _answer(self) -> Answer:
        concluded = self._concluded
        typed = self._analysis
        warn_of(overdue_warnings(typed, concluded.corrected, concluded.answer.steps), typed.call)
        return concluded.answer

    @property
    def model(self) -> Model:
        """This is the `Model` that was fitted. It can be fitted again with other options.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.model.fit(cov_type="HC3").cov_type
        'HC3'
        """
        return self._model

    def _results_of(self, analysis: Analysis) -> Results:
        from predconf._results.refitted import results_of  # which imports this module

        return results_of(analysis)

    def _updated_from_stored(self, change: str, options: Mapping[str, Any]) -> Results:
        return refit_stored(self, change, options)

    def _record(self) -> dict[str, Any]:
        # The checks may have looked at columns that are not stored. The conclusion is stored so
        # that no later change of method can change it.
        return self._arguments() | {
            "verdicts": self._verdicts,
            "follow_ups": self._follow_ups,
            "answer": self._answer,
            "conclusion": self.conclusion,
            "corrected": None if self.corrected is self else self.corrected,
        }

    def _arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, as they are stored."""
        return {"model": self._model, "options": self._options, "call": self._call}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        known = {f"_{name}": record.pop(name) for name in ("verdicts", "follow_ups")}
        if concluded := "answer" in record:  # from format 3 on
            known |= {"_answer": record.pop("answer"), "_conclusion": record.pop("conclusion")}
        corrected = record.pop("corrected", None)
        results = cls(**record)
        vars(results).update(known)
        if concluded:
            results._corrected = corrected or results
        results._has_older_checks = not concluded
        return results

    @with_shared_parameters
    def permutation_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Column | None = None,
        groups: Column | None = None,
        alternative: Alternative = "two-sided",
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Test that the prediction adds nothing, by shuffling what the confounds leave unexplained.

        Use it where there are few rows or events, or the errors are far from normal. The statistic
        is studentised, so the test holds under unequal variances too. For p-values far below 0.05,
        name what the variance differs by in `blocks`.

        :param n_resamples: the number of permutations. The smallest possible p-value is 1 /
            (n_resamples + 1).
        :param groups: a column name or array that marks rows which are moved together, such as
            families. The default is the groups that were given to `Model.fit`.
        :param alternative: ``"two-sided"``; ``"greater"``, to test that the outcome rises with the
            prediction; or ``"less"``, to test that it falls.
        :returns: `PermutationResults`, with the ``pvalue``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.permutation_test(999, blocks="sex", rng=0).pvalue
        0.001
        """
        result = permute_fixed(
            self._analysis, n_resamples, blocks, groups, alternative, rng, n_jobs
        )
        return self._kept("permutation", result)

    def summary(self) -> Summary:
        """State the conclusion, and describe the formula as typed, with its tests and terms.

        Printing the results shows a short form of it. Both flag any assumption that looks wrong and
        could not be corrected.

        :returns: a `Summary`, which prints as text, and can be turned into HTML or LaTeX.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + sex + bmi", data).fit()
        >>> print(results.summary().finding)
        pred explains 16.5% (95% CI 9.5% to 25.4%) of the variance in progression beyond the
        confounds (t(216) = 8.14, p = 3.0e-14).
        """
        return summarize(self, self._heading, self._own_notes)

    def _printed(self) -> Summary:
        return brief(self, self._heading, self._own_notes)

    @property
    def _heading(self) -> str:
        return phrases.capitalized(phrases.model_name(self._facts))

    @property
    def _own_notes(self) -> list[str]:
        """These are the notes on how this kind of result was made."""
        return []

    @with_shared_parameters
    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        horizon: float | None = None,
        threshold: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
        by: Column | None = None,
        n_resamples: int | None = None,
    ) -> None:
        """Write a report that opens with the conclusion, and has a paragraph of methods.

        It describes the participants, and gives discrimination, calibration and net benefit where
        the outcome has them. It also holds the latest of each follow-up analysis that was run on
        these results. `horizon`, `threshold`, `prevalence` and `censoring` default to what those
        were given. The formula as typed and the checks are in appendices.

        :param path: the file to write. Its ending chooses the format: ``.html``, ``.tex``, ``.md``
            or ``.docx``, or ``.xlsx`` or ``.csv`` for the tables alone.
        :param title: the report's title. The default names the prediction and the outcome.
        :param by: the column that names each row's centre. The report then includes `meta`.
        :param n_resamples: the number of bootstrap resamples for the intervals of `metrics`. The
            default is to use those that were already made, or else 999 where that takes under a
            minute or so.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.report("progression.csv", n_resamples=0)
        """
        check_destination(path)
        check_title(title)
        given = {
            "horizon": horizon,
            "threshold": threshold,
            "prevalence": prevalence,
            "censoring": censoring,
        }
        write_report(path, self._sections(Contents.of(self, given, by, n_resamples)), title)

    def _sections(self, contents: Contents | None = None) -> list[Section]:
        return report_sections(contents or Contents.of(self), self._own_notes)

    def _section(self) -> Section:
        return self._sections()[0]

    def _for_handover(self, name: str) -> NestedFits:
        """Return the one fit that another library is to repeat. Several fits are refused."""
        self._analysis.require_one_fit(name, 'Use test("formula") and coefficients.')
        return self._analysis.first

    def to_statsmodels(self) -> Any:
        """Fit the full model in statsmodels, on the same rows and columns, to use its other tools.

        :returns: the fitted statsmodels results.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.to_statsmodels().params.round(2).to_dict()
        {'Intercept': -113.86, 'pred': 0.6, 'age': 0.12, 'bmi': 5.94}
        """
        return to_statsmodels(self._for_handover("to_statsmodels()"))

    def to_pygam(self) -> Any:
        """Fit a pygam model with the same terms, to use its other tools.

        It needs pygam, which ``pip install "predconf[pygam]"`` brings.

        :returns: the fitted pygam model.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> gam = pc.ols("progression ~ pred + s(bmi)", data).fit().to_pygam()
        >>> gam.statistics_["n_samples"]
        221
        """
        return to_pygam(self._for_handover("to_pygam()"))
