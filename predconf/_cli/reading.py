"""This module reads a file, and returns the columns that the formula and the flags name."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from predconf._base import PredconfError
from predconf._cli.cells import CellReader, refuse_summary_rows
from predconf._cli.formats import READERS, UNREADABLE_IN_R, read_r, read_statistical, read_workbook
from predconf._cli.header import WantedColumns, header_rows
from predconf._core.limits import MAX_UNPACKED
from predconf._foreign_internals import unpacked_bytes

_CONTEXT_COLUMNS = 50  # read even if unused, as they show empty rows and the decimal mark
# pandas unpacks the other endings. For these it would need further packages.
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", *_ARROW_CODECS)
_OTHER_ARCHIVES = (".7z", ".rar", ".tgz", ".br", ".lzma", ".z", ".sz", ".snappy", ".zstd")
# What the libraries' errors mean for the user.
_CAUSES = {
    "unknown encoding": "--encoding names no known encoding",
    "unsupported character set": "the reader of this format does not know that encoding",
    "codec|BOM|encoding": "it is in another encoding. Give --encoding, such as cp1252 or utf-16",
    "Multiple files": "it holds several files, perhaps hidden ones from macOS. Unpack it first",
    "Not a.* Arrow": "it is not in Arrow's file format. If it is an Arrow stream, name it .arrows",
    "RObjectType": f"it is damaged, or {UNREADABLE_IN_R}",
}


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.removeprefix("# ").split()) if separator == " " else line
    return next(csv.reader([line.removeprefix("# ")], delimiter=separator, skipinitialspace=True))


def _find_header(lines: list[str], options: Namespace, wanted: WantedColumns) -> tuple[int, str]:
    """Return the row and the separator that show the most names, and best fit the row below."""
    scores = {}
    for row in header_rows(options.skip_rows, len(lines)):
        below = next((line for line in lines[row + 1 :] if line.strip()), "")
        for rank, separator in enumerate(options.sep or ",;\t| "):
            cells = _split(lines[row], separator)
            fits = len(cells) == len(_split(below, separator))
            scores[row, separator] = wanted.score(cells), fits, -rank
        if max(scores.values()) > (len(wanted.names), True):
            break
    return wanted.best(scores, lines[0], "--sep, --skip-rows and --encoding")


def _refuse_stray_quotes(text: str, separator: str, width: int, first: int) -> None:
    """Refuse a quoted cell that spans lines and holds a whole row's worth of separators."""
    for cell in re.finditer(rf'(?<![^\n{re.escape(separator)}])"(?:[^"]+|"")*+"?', text):
        if "\n" in cell[0].rstrip() and cell[0].count(separator) >= width - 1:
            line = first + text.count("\n", 0, cell.start())
            raise PredconfError(f"The quotes on line {line} take in later rows. Remove them.")


def _read_text(path: Path, options: Namespace, wanted: WantedColumns) -> pd.DataFrame:
    """Read delimited text with pyarrow. Every cell stays text, for `CellReader`."""
    source = sys.stdin.buffer if options.file == "-" else path
    if codec := _ARROW_CODECS.get(path.suffix.lower()):
        source = pa.input_stream(path, codec)
    text = io.TextIOWrapper(io.BytesIO(unpacked_bytes(source)), options.encoding or "utf-8").read()
    if not text or text.isspace():
        raise PredconfError(f"{options.file!r} is empty.")
    lines = text.removeprefix("\ufeff").split("\n", header_rows(options.skip_rows).stop + 1)
    row, separator = _find_header(lines, options, wanted)
    header = _split(lines[row], separator)
    first = row + 2  # the number of the first line below the header
    text = "\n".join(lines[row + 1 :])
    if separator == " ":  # any run of spaces and tabs, as in R's read.table
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    if '"' in text:
        text = re.sub(f'{re.escape(separator)} +"', lambda _: f'{separator}"', text)
    used = wanted.places(header)
    context = _CONTEXT_COLUMNS if set(wanted.names) <= set(used) else None
    places = sorted({*range(len(header))[:context], *used.values()})
    every = list(map(str, range(len(header))))
    names = list(map(str, places))
    ragged: list[Any] = []

    def skip(line: Any) -> str:
        ragged.append(line)
        return "skip"

    table = pa.csv.read_csv(
        pa.py_buffer((text.rstrip("\n") + "\n").encode()),
        pa.csv.ReadOptions(use_threads=False, block_size=2**24, column_names=every),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), include_columns=names),
    )
    if '"' in text and table.num_rows + len(ragged) <= text.rstrip("\n").count("\n"):
        _refuse_stray_quotes(text, separator, len(header), first)
    for line in (line for line in ragged if line.text.strip(f'{separator} \t\xa0"')):
        raise PredconfError(
            f"Row {first + line.number - 1} has {line.actual_columns} fields and the header, on "
            f"line {row + 1}, has {len(header)}. Correct or delete it, check its quotes and "
            f"decimal commas, or give --sep (read as {separator!r}) and --skip-rows."
        )
    rows = np.delete(np.arange(table.num_rows + len(ragged)), [line.number - 1 for line in ragged])
    body = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(first + rows)
    return body.set_axis([header[place] for place in places], axis=1)


def _unpacked_size(path: Path) -> int:
    """Count the unpacked bytes, up to just past the limit. Workbooks and R's files are packed."""
    if codec := _ARROW_CODECS.get(path.suffix.lower()):
        size = 0
        with pa.input_stream(path, codec) as stream:
            while size <= MAX_UNPACKED and (chunk := stream.read(2**24)):
                size += len(chunk)
        return size
    for unpack in (gzip.open, bz2.open, lzma.open):
        with suppress(OSError, EOFError, lzma.LZMAError), unpack(path) as file:
            return file.seek(MAX_UNPACKED + 1)
    with suppress(BadZipFile), ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
    return 0


def _load(options: Namespace, wanted: WantedColumns) -> pd.DataFrame:
    """Call the reader for the file's ending, and turn its library's errors into ours."""
    path = Path(options.file).expanduser().absolute()
    ending = path.suffix.lower()
    read = READERS.get(ending, _read_text)
    if ending in (".xls", ".xlsb", ".ods", ".mat"):
        raise PredconfError(f"{ending} files are not read. Save it as .csv, .xlsx or .parquet.")
    if ending in _OTHER_ARCHIVES:
        raise PredconfError(f"{ending} files are not read. Unpack it first.")
    if ending in _COMPRESSED and Path(path.stem.lower()).suffix in READERS:
        raise PredconfError(f"Only text is read from a {ending} file. Unpack it first.")
    readers_by_flag: dict[str, list[Any]] = {
        "sheet": [read_workbook],
        "sep": [_read_text],
        "skip_rows": [_read_text, read_workbook],
    }
    if options.encoding != "utf-8":  # which the other formats always are
        readers_by_flag["encoding"] = [_read_text, read_statistical, read_r]
    for flag, readers in readers_by_flag.items():
        if getattr(options, flag) is not None and read not in readers:
            raise PredconfError(f"--{flag.replace('_', '-')} does not apply to {path.name!r}.")
    try:
        if not path.is_file() or _unpacked_size(path) <= MAX_UNPACKED:
            with warnings.catch_warnings(action="ignore"):  # of dropped styles and R classes
                return read(path, options, wanted)
        reason = f"it unpacks to over {MAX_UNPACKED / 1e9:g} GB, the limit. Save fewer columns"
    except (PredconfError, MemoryError):
        raise
    except ImportError as error:
        reason = f'it needs {error.name or "a further package"}: pip install "predconf[formats]"'
    except Exception as error:  # each library has its own errors, with no common base
        reason = getattr(error, "strerror", None) or str(error)[:120].rstrip(".")
        if not isinstance(error, OSError):
            causes = (cause for words, cause in _CAUSES.items() if re.search(words, reason))
            reason = next(causes, f"it is damaged, or not a {ending or 'text'} file ({reason})")
    raise PredconfError(f"Cannot read {options.file!r}: {reason}.")


def _without_empty_rows(body: pd.DataFrame) -> pd.DataFrame:
    empty = body.index
    for _, column in body.items():
        cells = column if len(empty) == len(body) else column.loc[empty]
        if (empty := empty[cells.astype("string").fillna("").str.strip() == ""]).empty:
            return body
    return body.drop(empty)


def read_data(options: Namespace, wanted: WantedColumns) -> pd.DataFrame:
    """Read the file. Rows are indexed by their number in it, as messages refer to them so."""
    body = _load(options, wanted)
    # Only formats that store each column's type have this entry.
    value_labels = body.attrs.pop("value_labels", None)
    body = _without_empty_rows(body) if value_labels is None else body
    if body.empty:
        raise PredconfError(f"{options.file!r} has a header but no rows.")
    header = list(map(str, body.columns))
    reader = CellReader(options, body, value_labels)
    places = wanted.places(header)
    columns = {name: reader.read(name, body.iloc[:, i], wanted) for name, i in places.items()}
    refuse_summary_rows([column for name, column in columns.items() if name not in wanted.labels])
    # The others stay as they are, for a misspelling's suggestion and for the check of dependence.
    unused = (i for i, name in enumerate(header) if i not in places.values() and name.strip())
    if not wanted.everything:
        columns = {header[i].strip(): body.iloc[:, i] for i in unused} | columns
    return pd.DataFrame(columns, copy=False)
