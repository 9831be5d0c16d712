"""A summary as text, HTML and LaTeX. Users' text stays text in each."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from predconf._present.document import ReportTable, Summary

_WIDTH = 88
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_MATH = (
    {chr(ord("α") + i): name for i, name in enumerate(_GREEK.split()) if name != "-"}
    | {"Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi"}
    | {"Σ": "Sigma", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "≤": "le", "≥": "ge", "≠": "ne"}
    | {"≈": "approx", "∞": "infty", "√": "surd"}
)
_LATEX = str.maketrans(
    {char: "\\" + char for char in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"*": "{*}", "²": r"\textsuperscript{2}", "–": "--", "−": "$-$"}
    # Straight quotes, so that advice can be pasted from the PDF.
    | {'"': r"\texttt{\char34}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}"}
    | {char: f"$\\{name}$" for char, name in _MATH.items()}
    | {char: rf"\textsubscript{{{digit}}}" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_LIGATURES = re.compile(r"(?<=-)(?=[-–])|(?<=–)(?=[-–])|(?<=,)(?=,)")
_MARKDOWN = re.compile(r"[\\`*_{}\[\]<>|$~^&#@]|^[-+=:]|(?<=-)-|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )")


def printable(text: str, keep: str = "") -> str:
    """Control characters become spaces: Word and LaTeX refuse them, and they break tables."""
    composed = unicodedata.normalize("NFC", text)
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else " ", composed)


def escape_latex(text: str) -> str:
    return "{}".join(part.translate(_LATEX) for part in _LIGATURES.split(printable(text)))


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text).strip())


def _wrap(text: str, first: str = "") -> str:
    indents = {"initial_indent": first, "subsequent_indent": " " * len(first)}
    wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
    vars(wrapper).update(indents)
    return wrapper.fill(text)


def table_text(table: ReportTable) -> str:
    lines = [table.headings, *([f"  {row[0]}", *row[1:]] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = list(zip(widths, table.right_aligned, strict=True))

    def align(line: list[str]) -> str:
        cells = zip(line, layout, strict=True)
        return "  ".join(x.rjust(size) if right else x.ljust(size) for x, (size, right) in cells)

    return "\n".join(align(line).rstrip() for line in lines)


def summary_text(summary: Summary) -> str:
    title = _wrap(summary.title)
    blocks = [f"{title}\n{'=' * min(len(title), _WIDTH)}\n{_wrap(summary.finding)}"]
    blocks += [_wrap(part) if isinstance(part, str) else table_text(part) for part in summary.body]
    if summary.flags:
        # Advice is not wrapped, so that it can be pasted.
        flags = (f"{_wrap(f'{x.check}: {x.problem}', '! ')}\n    {x.advice}" for x in summary.flags)
        blocks.append("\n".join(["Flags", *flags]))
    if summary.notes:
        blocks.append("\n".join(["Notes", *(_wrap(note, "- ") for note in summary.notes)]))
    return "\n\n".join(blocks)


def table_html(table: ReportTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in table.right_aligned)
        pairs = zip(cells, sides, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{escape(x)}</{tag}>' for x, side in pairs)
        return f"<tr>{''.join(inner)}</tr>"

    body = "\n".join(row(cells, "td") for cells in table.rows)
    return f"<table>\n<thead>{row(table.headings, 'th')}</thead>\n<tbody>\n{body}\n</tbody></table>"


def summary_html(summary: Summary) -> str:
    blocks = [f"<h4>{escape(summary.title)}</h4>", f"<p><b>{escape(summary.finding)}</b></p>"]
    blocks += [f"<p>{escape(x)}</p>" if isinstance(x, str) else table_html(x) for x in summary.body]
    flags = [
        f"<b>{escape(x.check)}</b>: {escape(x.problem)} <code>{escape(x.advice)}</code>"
        for x in summary.flags
    ]
    for heading, items in (("Flags", flags), ("Notes", list(map(escape, summary.notes)))):
        if items:
            blocks.append(f"<p>{heading}</p><ul>{''.join(f'<li>{x}</li>' for x in items)}</ul>")
    # The classes stop a notebook from typesetting text between dollar signs.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(blocks) + "\n</div>"


def table_latex(table: ReportTable) -> str:
    def row(cells: list[str]) -> str:
        return " & ".join(map(escape_latex, cells)) + r" \\"

    sides = "".join("r" if right else "l" for right in table.right_aligned)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", row(table.headings), r"\hline"]
    return "\n".join([*lines, *map(row, table.rows), r"\hline", r"\end{tabular}"])


def summary_latex(summary: Summary) -> str:
    blocks = [rf"\textbf{{{escape_latex(summary.title)}}}", escape_latex(summary.finding)]
    blocks += [escape_latex(x) if isinstance(x, str) else table_latex(x) for x in summary.body]
    items = [
        rf"\textbf{{{escape_latex(x.check)}}}: {escape_latex(x.problem)} "
        rf"\texttt{{{escape_latex(x.advice)}}}"
        for x in summary.flags
    ]
    if items := items + list(map(escape_latex, summary.notes)):
        lines = (rf"\item {item}" for item in items)
        blocks.append("\n".join([r"\begin{itemize}", *lines, r"\end{itemize}"]))
    return "\n\n\\medskip\n".join(rf"\noindent {block}" for block in blocks) + "\n"
