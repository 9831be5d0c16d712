"""This module escapes users' text, so that it stays text in LaTeX, Markdown and Word."""

from __future__ import annotations

import re
import unicodedata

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
    """Turn control characters into spaces, as Word and LaTeX refuse them and they break tables."""
    composed = unicodedata.normalize("NFC", text)
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else " ", composed)


def escape_latex(text: str) -> str:
    return "{}".join(part.translate(_LATEX) for part in _LIGATURES.split(printable(text)))


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text).strip())
