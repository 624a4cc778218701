"""Delimited text is split as Python's `csv` splits it, or else refused."""

import csv
import io
import random

import pytest

from foliax.cli import _delimited
from foliax.cli._options import FileOptions
from foliax.errors import InputError

PLAIN = ["1.5", "", "NA", "é", "b c", '"b"', '""', '"b,c"', '"5"" disk"', "7 ", " b"]
ODD = [' "b,c"', '"b" ', '"b"c', '5"', '"b\nc"', '"b, "', '"b,  ""c"""', ",,,", "\n"]
TOPS = ["", "", "Title\n\n", '"Two\nlines"\n', 'Of 5" disks\n']


def grid(text, **options):
    return _delimited.text_grid(text.encode(), {"x", "y"}, FileOptions(**options))


def tidied(rows):
    """The rows that are not blank, by number."""
    rows = {i: [" ".join(cell.split()) for cell in row] for i, row in rows}
    return {i: row for i, row in rows.items() if any(row)}


@pytest.mark.parametrize("separator", ",;\t ")
def test_cells_and_row_numbers_are_those_of_csv(separator):
    rng = random.Random(0)
    for _ in range(60):
        rows = [",".join(rng.choices(PLAIN * 2 + ODD, k=3)) for _ in range(4)]
        text = rng.choice(TOPS) + "\n".join(["x,y,z", *rows]) + rng.randrange(3) * "\n"
        text = text.replace(",", separator)
        text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        file = io.StringIO(text, newline="")
        records = list(csv.reader(file, delimiter=separator, skipinitialspace=True))
        expected = list(enumerate(records, 1))[records.index(["x", "y", "z"]) + 1 :]
        cells = grid(text, separator=separator).cells
        found = ((i, row.dropna()) for i, row in cells.iterrows())
        assert tidied(found) == tidied(expected), repr(text)


def test_rows_across_arrows_blocks(monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK_BYTES", 256)
    text = "x,y\n" + '1,"a\nb"\n' * 300
    cells = grid(text + "2\n3,c,,d\n").cells
    assert cells.y.tolist()[:300] == ["a\nb"] * 300
    assert cells.loc[302].count() == 1
    assert cells.loc[303].tolist() == ["3", "c", "", "d"]
    with pytest.raises(InputError, match="opens a cell in row 302 "):
        grid(text + '2,"c\n' + "3,d\n" * 300)
    with pytest.raises(InputError, match="longer than 256 bytes"):
        grid(text + "2," + "c" * 1000)


def test_one_very_long_row_does_not_widen_all_the_others():
    with pytest.raises(InputError, match="5,001 cells"):
        grid("x,y\n" + "1,2\n" * 5000 + "," * 5000)


def test_a_stray_quote_in_a_skipped_title_does_no_harm():
    text = '"Of 5" disks"\nx,y\n1,2\n'
    with pytest.raises(InputError, match="opens a cell in row 1 "):
        grid(text)
    assert grid(text, skip_rows=1).cells.y.tolist() == ["2"]
