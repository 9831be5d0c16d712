"""This module saves a report and its figures so that a failure changes nothing."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path


class FigureFolder:
    """This collects the images for the folder beside a report.

    They are named by their content, so a new one replaces no old one.
    """

    def __init__(self, report: Path, image_format: str) -> None:
        # Only characters that LaTeX and Markdown links take as they are.
        self.name = re.sub(r"[^A-Za-z0-9-]", "-", report.stem) + "-figures"
        self.images: dict[str, bytes] = {}
        self._format = image_format

    def add(self, image: bytes) -> str:
        """Keep an image, and give the link to it, relative to the report."""
        digest = hashlib.sha256(image).hexdigest()[:8]
        link = f"{self.name}/figure{len(self.images) + 1}-{digest}.{self._format}"
        self.images[link] = image
        return link

    def links_in(self, report: bytes) -> set[str]:
        """Find the links to this folder's images in an earlier report."""
        pattern = rf"{self.name}/figure\d+-[0-9a-f]{{8}}\.{self._format}"
        return set(re.findall(pattern, report.decode(errors="replace")))


def _replace(path: Path, content: bytes) -> None:
    """Write a file in one step, by renaming a finished draft."""
    path = path.resolve()  # write through a link, not over it
    draft = path.with_name(f".predconf-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def save(path: Path, content: bytes, figures: FigureFolder) -> None:
    """Write the figures and then the report. Only then remove the figures of the one it
    replaces.
    """
    folder = path.parent / figures.name
    old = figures.links_in(path.read_bytes()) if path.is_file() and folder.is_dir() else set()
    new = [link for link in figures.images if not (path.parent / link).exists()]
    new_folder = bool(new) and not folder.exists()
    try:
        if new_folder:
            folder.mkdir()
        for link, image in figures.images.items():
            _replace(path.parent / link, image)
        _replace(path, content)
    except BaseException:
        with suppress(OSError):
            for link in new:
                (path.parent / link).unlink(missing_ok=True)
            if new_folder:
                folder.rmdir()
        raise
    for link in old - set(figures.images):
        with suppress(OSError):
            (path.parent / link).unlink()
