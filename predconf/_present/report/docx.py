"""This module writes a report for Word, in Word's own styles so that a journal's
template applies.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Mm, Pt, RGBColor

from predconf._foreign_internals import word_xml
from predconf._present.markup import printable
from predconf._present.report.layout import PagedTable, Picture
from predconf._present.tables import PAGE_WIDTH, Panel
from predconf._present.templating import Block

_TEXT_WIDTH = Mm(166)
_FIGURE_WIDTH = Mm(145)
_FIGURE_HEIGHT = Mm(215)
_KEPT_ROWS = 25  # a table this short stays on one page


def _blank_document(title: str) -> Any:
    """Make an empty A4 document with the report's styles."""
    document: Any = docx.Document()
    about = document.core_properties
    about.title = printable(title)[:255]
    about.author = ""
    about.comments = ""
    about.created = about.modified = datetime.now(UTC)
    page = document.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(22)
    styles = document.styles
    styles["Title"].font.size = Pt(17)
    styles["Normal"].paragraph_format.space_before = Pt(6)
    styles["Normal"].paragraph_format.space_after = Pt(6)
    caption = styles["Caption"].font
    caption.bold = False
    caption.size = Pt(10)
    caption.color.rgb = RGBColor(0, 0, 0)
    for name in ("Table Text", "Advice"):
        added = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        added.base_style = styles["Normal"]
        added.font.size = Pt(9)
        added.paragraph_format.space_before = added.paragraph_format.space_after = Pt(1.5)
        added.paragraph_format.line_spacing = 1
    styles["Table Text"].font.name = "Arial"
    styles["Table Text"].font.size = Pt(8)
    styles["Advice"].font.name = "Courier New"
    styles["Advice"].paragraph_format.left_indent = Mm(6.4)
    return document


def _element(tag: str, **attributes: str) -> Any:
    """Make an element of Word's XML, for what python-docx has no setting."""
    return OxmlElement(f"w:{tag}", {qn(f"w:{key}"): value for key, value in attributes.items()})


def _labelled(document: Any, label: str, text: str, style: str) -> Any:
    """Add a paragraph that starts with a label in bold."""
    paragraph = document.add_paragraph(style=style)
    paragraph.add_run(printable(label), "Strong")
    paragraph.add_run(f" {printable(text)}")
    return paragraph


def _add_panel(document: Any, panel: Panel) -> None:
    table = document.add_table(0, len(panel.widths))
    table.autofit = False
    # Spare room goes to the columns, as Word breaks a word that does not fit.
    scale = _TEXT_WIDTH / max(sum(panel.widths), PAGE_WIDTH / 1.2)
    for column, width in zip(table.columns, panel.widths, strict=True):
        column.width = Emu(int(width * scale))
    lines = [panel.headings, *panel.rows]
    style = document.styles["Table Text"].style_id
    for place, line in enumerate(lines):
        row = table.add_row()
        last = place == len(lines) - 1
        word_xml(row).get_or_add_trPr().append(_element("cantSplit"))
        if place == 0:
            word_xml(row).trPr.append(_element("tblHeader"))
        for cell, text, right in zip(row.cells, line, panel.right_aligned, strict=True):
            paragraph = cell.paragraphs[0]
            # Given a name, python-docx would search all styles for each cell.
            word_xml(paragraph).style = style
            paragraph.add_run(text).bold = place == 0 or None
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if right else None
            if place == 0 or (len(lines) <= _KEPT_ROWS and not last):
                paragraph.paragraph_format.keep_with_next = True
            if place == 0 or last:
                sides = ["top", "bottom"] if place == 0 else ["bottom"]
                borders = _element("tcBorders")
                borders.extend(_element(side, val="single", sz="6") for side in sides)
                word_xml(cell).get_or_add_tcPr().append(borders)


def _add_table(document: Any, table: PagedTable) -> None:
    for place, panel in enumerate(table.panels):
        label = f"{table.label}, continued." if place else f"{table.label}."
        caption = _labelled(document, label, table.title, "Caption").paragraph_format
        caption.keep_with_next = True
        caption.space_before = Pt(12)
        _add_panel(document, panel)


def _add_figure(document: Any, picture: Picture) -> None:
    paragraph = document.add_paragraph()
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.paragraph_format.keep_with_next = True
    shape = paragraph.add_run().add_picture(BytesIO(picture.image))
    factor = min(_FIGURE_WIDTH / shape.width, _FIGURE_HEIGHT / shape.height)
    shape.width, shape.height = round(shape.width * factor), round(shape.height * factor)
    word_xml(shape).docPr.set("descr", printable(picture.caption))
    _labelled(document, f"{picture.label}.", picture.caption, "Caption")


def word_document(title: str, blocks: Sequence[Block]) -> bytes:
    """Give the bytes of a .docx file that holds these blocks."""
    document = _blank_document(title)
    document.add_heading(printable(title), 0)
    for kind, content in blocks:
        if kind == "heading":
            document.add_heading(printable(content), 1)
        elif kind == "finding":
            document.add_paragraph().add_run(printable(content), "Strong")
        elif kind == "paragraph":
            document.add_paragraph(printable(content))
        elif kind == "notes":
            document.add_heading("Notes", 2)
            for note in content:
                document.add_paragraph(printable(note), "List Bullet")
        elif kind == "flags":
            document.add_heading("Flags", 2)
            for flag in content:
                _labelled(document, f"{flag.check}:", flag.problem, "List Bullet")
                if flag.advice:
                    document.add_paragraph(printable(flag.advice), "Advice")
        elif kind == "paged_table":
            _add_table(document, content)
        else:
            _add_figure(document, content)
    file = BytesIO()
    document.save(file)
    return file.getvalue()
