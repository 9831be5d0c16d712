"""A figure as the bytes of an image file, the same on every run."""

from __future__ import annotations

from io import BytesIO
from typing import Any

from predconf._present import style
from predconf._present.document import Figure

_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def render(figure: Figure, image_format: str) -> bytes:
    """Without pyplot, so that no window opens and a notebook shows nothing."""
    import matplotlib
    import matplotlib.figure
    import matplotlib.style

    # A dark or TeX style would spoil the page, but the user's fonts may hold the labels' script.
    fonts = ("font.family", "font.sans-serif", "font.serif")
    settings: dict[str, Any] = {k: x for k, x in matplotlib.rcParams.items() if k in fonts}
    settings |= {"svg.hashsalt": "predconf", "pdf.fonttype": 42}
    with matplotlib.style.context(["default", settings]):
        canvas, file = matplotlib.figure.Figure(), BytesIO()
        figure.draw(style.own_axes(canvas))
        options: dict[str, Any] = {"metadata": _UNDATED[image_format], "bbox_inches": "tight"}
        canvas.savefig(file, format=image_format, dpi=180, **options)
    return file.getvalue()
