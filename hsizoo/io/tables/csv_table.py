"""A CSV file as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hsizoo.errors import InputError
from hsizoo.io.raster.formats import existing_file
from hsizoo.io.raster.variable import reading

Row = tuple[int, list[str]]  # the number that a spreadsheet shows beside it, and its cells


@dataclass(frozen=True)
class CsvTable:
    path: Path
    columns: dict[str, list[str | None]]  # by heading; blanks are None
    row_numbers: list[int]  # as a spreadsheet shows them
    decimal_commas: bool  # whether a comma in a number may be its decimal mark

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, *headings: str) -> str | None:
        """The first of these headings that the table has, in any letter case."""
        own = {heading.casefold(): heading for heading in self.columns}
        return next((own[heading] for heading in headings if heading in own), None)

    def where(self, row: int) -> str:
        return f"Row {self.row_numbers[row]} of {self.path}"

    def number(self, text: str) -> float:
        """Raises ValueError if the text spells none."""
        return float((text.replace(",", ".") if self.decimal_commas else text).replace("\N{MINUS SIGN}", "-"))


def plain_text(text: str) -> str:
    """The same text however its spaces were typed, and with full-width letters and digits as the usual ones."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def read_table(path: str | Path) -> CsvTable:
    """Cells are divided by commas, semicolons or tabs. Empty rows, empty columns and a title above are skipped."""
    path = existing_file(path)
    with reading(path):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        delimiter = _delimiter(text)
        rows = _rows(text, delimiter)
    widths = [sum(map(bool, cells)) for _, cells in rows]
    fullest = max(widths, default=0)
    rows = rows[next((row for row, width in enumerate(widths) if 2 * width > fullest), 0) :]
    if len(rows) < 2:
        raise InputError(f"{path} needs a row of headings, and at least one row below it.")
    (_, headings), *body = rows
    for heading, count in Counter(heading.casefold() for heading in headings if heading).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns called '{heading}'. Give each its own heading.")
    for number, cells in body:
        if any(cells[len(headings) :]):
            raise InputError(
                f"Row {number} of {path} has more cells than there are headings. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
    columns = {
        heading or f"column {place + 1}": [(cells[place] or None) if place < len(cells) else None for _, cells in body]
        for place, heading in enumerate(headings)
        if heading or any(place < len(cells) and cells[place] for _, cells in body)
    }
    return CsvTable(path, columns, [number for number, _ in body], decimal_commas=delimiter != ",")


def _delimiter(text: str) -> str:
    """Where tabs or semicolons divide most lines, commas are decimal marks or part of the text."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in text.split("\n", 200)[:200] if line.strip()]
    return next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines) >= len(lines)), ",")


def _rows(text: str, delimiter: str) -> list[Row]:
    rows = []
    for number, raw in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
        cells = [unicodedata.normalize("NFC", cell.strip()) for cell in raw]
        if any(cells):
            rows.append((number, cells))
    return rows
