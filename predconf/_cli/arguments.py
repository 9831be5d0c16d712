"""This module defines the commands and their flags."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn, get_args

from predconf._base import VERSION, PredconfError
from predconf._cli.file_flags import add_file_flags, whole_number
from predconf._core.arguments import COV_TYPES, Censoring
from predconf._model.request import WEIGHT_TYPES
from predconf._outcomes.registry import KINDS


class _Parser(argparse.ArgumentParser):
    """This parser raises a `PredconfError` where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and " -" not in message:
            message += "; put the formula in quotes"
        raise PredconfError(f"{message}. See {self.prog} --help.")


def _add_model_flags(fit: argparse.ArgumentParser) -> None:
    add = fit.add_argument_group("model").add_argument
    add("--family", default="gaussian", metavar="NAME", help=", ".join(KINDS))
    add("--link", metavar="NAME", help="such as probit or log (default: as in R)")
    add(
        "--prediction",
        action="append",
        metavar="COLUMN",
        help="the prediction's column (default: pred); repeat the flag for several",
    )
    add("--event", metavar="VALUE", help="the value of a binary outcome that is modelled")
    add("--cause", metavar="VALUE", help="among competing events, the status that is modelled")
    add("--weights", metavar="COLUMN", help="prior weights, as in R")
    add("--weight-type", choices=WEIGHT_TYPES, help="what the weights are (default: precision)")
    add("--offset", metavar="COLUMN", help="an offset, on the scale of the link")
    add(
        "--groups",
        action="append",
        metavar="COLUMN",
        help="dependent rows, such as families or sampling units; twice for crossed groups",
    )
    add(
        "--time",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="each row's time; a single series whose rows are in order needs no column",
    )
    add("--strata", metavar="COLUMN", help="a survey's strata")
    add("--cov-type", choices=COV_TYPES, help="the test's covariance (default: nonrobust)")
    add(
        "--folds",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="for out-of-fold predictions: each row's fold, if it was kept",
    )
    add("--repeats", metavar="COLUMN", help="stacked repeats or seeds of those")
    add("--imputations", metavar="COLUMN", help="stacked imputations, pooled by Rubin's rules")
    add("--expect", choices=("positive", "negative"), default="positive", help="the direction")
    add(
        "--training",
        metavar="FILE",
        help="the outcome and confounds of the rows that trained the model",
    )
    add("--no-correct", action="store_true", help="conclude from the formula as typed")
    add("--learned", action="store_true", help="also test with the confounds' shape learned")
    add = fit.add_argument_group("measures").add_argument
    add(
        "--metrics",
        nargs="?",
        const=999,
        type=whole_number(0),
        metavar="N",
        help="add AUC and other measures, with intervals from N resamples (default: 999)",
    )
    add(
        "--prevalence",
        type=float,
        metavar="SHARE",
        help="in the population, if cases are oversampled",
    )
    add(
        "--horizon", type=float, metavar="TIME", help="for a survival outcome's AUC and Brier score"
    )
    add("--threshold", type=float, metavar="RISK", help="for sensitivity and net benefit")
    add(
        "--censoring",
        choices=get_args(Censoring),
        help="what it depends on (default: from the data)",
    )
    add("--calibration", action="store_true", help="add the calibration of the raw prediction")
    add("--by", metavar="COLUMN", help="the centres: add each one's measures, and their summary")
    add(
        "--quantiles",
        nargs="?",
        const=10,
        type=whole_number(2),
        metavar="N",
        help="add the effect of each of N parts of the prediction (default: 10)",
    )
    add(
        "--reference",
        action="append",
        type=whole_number(1),
        metavar="PART",
        help="the part that --quantiles compares with (default: 1); repeat the flag for several",
    )
    add = fit.add_argument_group("resampling").add_argument
    add(
        "--permutations",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="run a permutation test",
    )
    add("--blocks", metavar="COLUMN", help="permute only within these, such as sites")
    add("--bootstrap", type=whole_number(0), default=0, metavar="N", help="add 95%% intervals")
    add("--seed", type=whole_number(0), metavar="N", help="default: drawn at random, and printed")
    add = fit.add_argument_group("output").add_argument
    add(
        "--report",
        metavar="PATH",
        help="also write a report: .html, .tex, .md, .docx, .xlsx or .csv",
    )
    add("--title", metavar="TEXT", help="the title of the report")
    add("--summary", action="store_true", help="print the formula's own tests and terms too")
    add("--json", action="store_true", help="print JSON instead of text")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="predconf",
        description="How much do a model's predictions explain beyond the confounds?",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"predconf {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{fit,demo}")
    fit = commands.add_parser(
        "fit",
        help="evaluate the predictions in a file",
        usage="predconf fit FILE FORMULA [flags]",
        epilog="A formula is code, as in R: run only formulas that you trust.",
        allow_abbrev=False,
    )
    fit.add_argument(
        "file",
        metavar="FILE",
        help="text, Excel, Parquet, Stata, SPSS, SAS or R; - for standard input",
    )
    fit.add_argument("formula", metavar="FORMULA", help='in quotes: "y ~ pred + s(age) + site"')
    _add_model_flags(fit)
    add_file_flags(fit)
    commands.add_parser("demo", help="run an example on real data")
    return parser.parse_args(argv)
