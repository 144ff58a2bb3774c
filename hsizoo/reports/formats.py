"""A table as terminal text, Markdown and LaTeX. Whatever a cell holds stays text in each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from rich.cells import cell_len

from hsizoo.text import markdown_text, one_line

_ROWS_A_PAGE = 42
_TEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*"},  # after a row's end they would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
_BEYOND_T1 = r"[^\x00-\xff\u0100-\u0125\u0128-\u0137\u0139-\u013e\u0141-\u0148\u014a-\u0165\u0168-\u017e]"


@dataclass(frozen=True)
class Cell:
    text: str
    spread: str = ""  # follows the value, in smaller type
    bold: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.spread}".rstrip()


@dataclass(frozen=True)
class Line:
    cells: list[Cell]
    aside: bool = False  # not a model of this report: a published value or a baseline
    ruled: bool = False  # has a rule above it


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    labels: int = 1  # how many columns on the left hold words

    @property
    def spreads(self) -> list[str]:
        """Each column's longest spread. With room for it in every cell, the values line up."""
        columns = zip(*(line.cells for line in self.lines), strict=True)
        return [max((cell.spread for cell in column), key=len) for column in columns]


def text(table: Table) -> str:
    def filled(cell: Cell, longest: str) -> str:
        return one_line(cell.text) + f" {cell.spread.ljust(len(longest))}" * bool(longest)

    spreads = table.spreads
    rows = [list(map(one_line, table.header)), *(list(map(filled, line.cells, spreads)) for line in table.lines)]
    header, *body = ("  ".join(row).rstrip() for row in _aligned(rows, table.labels))
    rule = "-" * max(map(cell_len, (header, *body)))
    ruled = (f"{rule}\n{row}" if line.ruled else row for row, line in zip(body, table.lines, strict=True))
    return "\n".join([one_line(table.caption), rule, header, rule, *ruled, rule])


def markdown(table: Table) -> str:
    def marked(cell: Cell, line: Line) -> str:
        mark = "**" if cell.bold else "*" if line.aside else ""
        escaped = markdown_text(str(cell)).strip()
        return escaped and f"{mark}{escaped}{mark}"

    rows = [[marked(cell, line) for cell in line.cells] for line in table.lines]
    header, *body = _aligned([list(map(markdown_text, table.header)), *rows], table.labels)
    dashes = ["-" * max(cell_len(name) - 1, 2) for name in header]
    rule = [f":{dash}" if column < table.labels else f"{dash}:" for column, dash in enumerate(dashes)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    return "\n\n".join([f"**Table.** {markdown_text(table.caption)}", grid, *map(markdown_text, table.notes)])


def _aligned(rows: list[list[str]], labels: int) -> list[list[str]]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, words: str) -> str:
        gap = " " * (widths[column] - cell_len(words))
        return words + gap if column < labels else gap + words

    return [[padded(*item) for item in enumerate(row)] for row in rows]


def latex(tables: Iterable[Table]) -> str:
    """A whole document. Each of its tables can be pasted into any other that loads booktabs and graphicx."""
    body = "\n".join(
        _latex_table(table, start) for table in tables for start in range(0, len(table.lines), _ROWS_A_PAGE)
    )
    # pdfLaTeX stops at a letter that it has no font for; with these lines it prints the letter's number.
    foreign = sorted({f"{ord(letter):04X}" for letter in re.findall(_BEYOND_T1, body)})
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx,iftex}",
        r"\ifPDFTeX",
        r"\usepackage[T1]{fontenc}",
        *(rf"\DeclareUnicodeCharacter{{{code}}}{{[U+{code}]}}" for code in foreign),
        r"\fi",
    ]
    return "\n".join([*preamble, r"\begin{document}", "", body, r"\end{document}", ""])


def _latex_table(table: Table, start: int) -> str:
    def styled(cell: Cell, line: Line, longest: str) -> str:
        words = _tex(cell.text)
        words = rf"\textbf{{{words}}}" if cell.bold else rf"\textit{{{words}}}" if line.aside and words else words
        if len(cell.spread) < len(longest):
            return rf"{words}\,{{\footnotesize\rlap{{{_tex(cell.spread)}}}\phantom{{{_tex(longest)}}}}}"
        return words + (rf"\,{{\footnotesize {_tex(cell.spread)}}}" if cell.spread else "")

    def row(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines, spreads = table.lines[start : start + _ROWS_A_PAGE], table.spreads
    body = (row(styled(cell, line, spreads[place]) for place, cell in enumerate(line.cells)) for line in lines)
    is_last = start + _ROWS_A_PAGE >= len(table.lines)
    return "\n".join(
        [
            r"\begin{table}[!htbp]\centering",
            rf"\caption{{{_tex(table.caption)}{' (Continued.)' * (start > 0)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (len(table.header) - table.labels)}}}",
            r"\toprule",
            row(map(_tex, table.header)),
            r"\midrule",
            *("\\midrule\n" * line.ruled + cells for line, cells in zip(lines, body, strict=True)),
            r"\bottomrule",
            r"\end{tabular}}",
            *([rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_tex(' '.join(table.notes))}}}"] * is_last),
            r"\end{table}",
            "",
        ]
    )


def _tex(words: str) -> str:
    return "".join(_TEX.get(letter, letter) for letter in one_line(words))
