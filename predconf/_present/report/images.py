"""This module turns a figure into the bytes of an image file, which are the same on every run."""

from __future__ import annotations

from io import BytesIO
from threading import RLock
from typing import Any

from predconf._present.document import Figure
from predconf._present.plots import style

_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
# rcParams are global. Of two threads, each would take the other's style for the one to restore.
_STYLE_LOCK = RLock()


def render(figure: Figure, image_format: str) -> bytes:
    """Draw the figure without pyplot, so that no window opens and a notebook shows nothing."""
    import matplotlib
    import matplotlib.figure
    import matplotlib.style

    # A dark or TeX style would spoil the page, but the user's fonts may hold the labels' script.
    fonts: Any = ("font.family", "font.sans-serif", "font.serif")
    settings: dict[str, Any] = {"svg.hashsalt": "predconf", "pdf.fonttype": 42}
    with _STYLE_LOCK, matplotlib.rc_context():
        settings |= {name: matplotlib.rcParams[name] for name in fonts}
        matplotlib.style.use(["default", settings])
        canvas = matplotlib.figure.Figure()
        file = BytesIO()
        figure.draw(style.own_axes(canvas))
        options: dict[str, Any] = {"metadata": _UNDATED[image_format], "bbox_inches": "tight"}
        canvas.savefig(file, format=image_format, dpi=180, **options)
    return file.getvalue()
