"""The manual's measured tables, each between two comments that name it."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_TABLE = re.compile(
    r"<!-- table: (?P<name>\w+) -->\s+(?P<header>\|.*\|)\n\|[-:| ]+\|\n"
    r"(?P<rows>(?:\|.*\n)*)\s*<!-- end -->"
)


def cells(row):
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


def rounded(ratio):
    """To three digits, with no exponent."""
    return f"{float(f'{ratio:.3g}'):,g}"


class Manual:
    def __init__(self, folder=DOCS):
        self.folder = folder

    def tables(self):
        """Each table's name, its page, and where it lies there."""
        for page in sorted(self.folder.glob("*.md")):
            for match in _TABLE.finditer(page.read_text(encoding="utf-8")):
                yield match["name"], page, match

    def rows(self, name):
        return [cells(row) for row in self._find(name)[1]["rows"].splitlines()]

    def write(self, name, rows):
        """Replace a table's rows, unless they do not fit its header."""
        page, match = self._find(name)
        if {len(cells(row)) for row in rows} != {len(cells(match["header"]))}:
            raise ValueError(f"These rows do not fit the table {name}: {rows}")
        (start, end), text = match.span("rows"), match.string
        new = "".join(f"{row}\n" for row in rows)
        page.write_text(text[:start] + new + text[end:], encoding="utf-8")

    def _find(self, name):
        for found, page, match in self.tables():
            if found == name:
                return page, match
        raise ValueError(f"No page in {self.folder} has the table {name}.")
