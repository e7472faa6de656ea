"""Tables as LaTeX and as Markdown, in which a user's name stays text."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from rlx.core.errors import printable
from rlx.report.tables import Table

MARK = "Written by rlx report"
COLUMN, PAGE = 26, 45
"""The widths of a paper's column and of its text, in ems of a table's font."""
TEX = {each: rf"\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",
}
TEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def spell_out(text: str, available: Callable[[str], object]) -> str:
    """A character that the font lacks becomes its code point, so that names still differ."""
    composed = unicodedata.normalize("NFC", printable(text))
    return "".join(each if each.isascii() or available(each) else f"<U+{ord(each):04X}>" for each in composed)


def _in_pdflatex(character: str) -> bool:
    """With no package loaded."""
    accents = unicodedata.normalize("NFD", character)[1:]
    return character in "ßæÆøØœŒłŁ" or (character <= "ž" and len(accents) == 1 and accents in TEX_ACCENTS)


def _tex(text: str) -> str:
    return "".join(TEX.get(each, each) + r"\allowbreak{}" * (each in "/=_>") for each in spell_out(text, _in_pdflatex))


def latex(tables: Sequence[Table]) -> str:
    """A float for each table, for `\\input`. It needs no package."""
    lines = [f"% {MARK}"]
    for table in tables:
        body = list(table.body())
        columns = zip(table.header, *(cells for _, rows in body for _, cells in rows), strict=True)
        names, *numbers = (0.5 * max(len(spell_out(each, _in_pdflatex)) for each in column) + 0.7 for column in columns)
        kind, wrapped = "table" + "*" * (names + sum(numbers) > COLUMN), names + sum(numbers) > PAGE
        layout = (f"p{{{PAGE - sum(numbers):.1f}em}}" if wrapped else "l") + "r" * len(numbers)
        lines += [rf"\begin{{{kind}}}", r"\centering", rf"\caption{{{_tex(table.caption)}}}"]
        lines.append(r"\smallskip\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}")
        lines.append(rf"\begin{{tabular}}{{@{{}}{layout}@{{}}}}")
        lines += [r"\hline", " & ".join(map(_tex, table.header)) + r" \\"]
        for task, rows in body:
            lines.append(r"\hline")
            # A list of tasks is wrapped at the table's width.
            for line in textwrap.wrap(task, int(1.6 * (min(names + sum(numbers), PAGE))), break_on_hyphens=False):
                lines.append(rf"\multicolumn{{{len(table.header)}}}{{@{{}}l}}{{\textbf{{{_tex(line)}}}}} \\")
            for row, (name, *cells) in rows:
                label = r"\raggedright" * wrapped + (r"\textit" if row["control"] else "") + f"{{{_tex(name)}}}"
                values = ["--" if each == "-" else each.replace("-", "$-$").replace("%", r"\%") for each in cells]
                lines.append(" & ".join([label, *values]) + r" \\")
        lines += [r"\hline", r"\end{tabular}", rf"\end{{{kind}}}", ""]
    return "\n".join(lines)


def _md(text: str) -> str:
    """Entities, since not every renderer takes a backslash before each of these."""
    return re.sub(r"[\\`*_\[\]<>|&$~^{}@:]|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(text).strip())


def markdown(tables: Sequence[Table]) -> str:
    lines = [f"<!-- {MARK} -->"]
    for table in tables:
        cells = [["task", *table.header], [":--", ":--", *["--:"] * (len(table.header) - 1)]]
        for task, rows in table.body():
            for index, (row, (name, *values)) in enumerate(rows):
                cells.append(["" if index else _md(task), f"*{_md(name)}*" if row["control"] else _md(name), *values])
        lines += ["", table.caption, "", *(f"| {' | '.join(row)} |" for row in cells)]
    return "\n".join([*lines, ""])
