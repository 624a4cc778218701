import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from foliax.cli import _read
from foliax.cli._options import FileOptions
from foliax.cli._read import read_table
from foliax.errors import InputError
from foliax.regression.design import build_design

FORMULA = "y ~ pay + city + day + ok"
CLEAN = """\
y,pay,city,day,ok,remark
1.5,1234.5,Zürich,2024-01-15,true,a
-2.25,23456.75,Köln,2024-02-03,false,b
3.125,987,New York,2024-03-28,true,
0.5,1000000,Zürich,2023-12-01,false,c
"""
GERMAN = """\
y;pay;city;day;ok;remark
1,5;1.234,5;Zürich;15.01.2024;TRUE;a
-2,25;23.456,75;Köln;03.02.2024;FALSE;b
3,125;987;New York;28.03.2024;TRUE;
0,5;1.000.000;Zürich;01.12.2023;FALSE;c
"""
AMERICAN = """\
"y","pay","city","day","ok","remark"
1.5,"1,234.50","Zürich",1/15/2024,True,"two
lines"
−2.25,"23,456.75","Köln",2/3/2024,False,"5"" disk"
3.125,987,"New York",3/28/2024,True,
.5,"1,000,000","Zürich",12/1/2023,False,"c, d"
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def read(content, formula=FORMULA, name="data.csv", missing="error", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table, _ = read_table(path, formula, None, FileOptions(**options))
        return build_design(formula, table, missing=missing)

    return read


def assert_clean(design):
    expected = build_design(
        FORMULA, pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])
    )
    assert design.terms == expected.terms
    np.testing.assert_array_equal(design.matrix, expected.matrix)
    np.testing.assert_array_equal(design.response.values, expected.response.values)


SAVED = {
    "clean": CLEAN,
    "german": GERMAN,
    "american": AMERICAN,
    "spaces in numbers": GERMAN.replace("1.234", "1\u00a0234").replace(".000", " 000"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "doubled windows lines": CLEAN.replace("\n", "\r\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "end-of-file mark": CLEAN + "\x1a",
    "no last newline": CLEAN.rstrip(),
    "title": "Pay by city, 2024\n\n" + CLEAN,
    "quoted title": '"Pay by\ncity"\n' + CLEAN,
    "export details": "sep=;\nExported;2024\n;;;;;\n" + GERMAN,
    "empty rows": "\n" + HEADER + "\n,,,,,\n" + "  \n".join(ROWS) + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces by quotes": CLEAN.replace(",Köln,", ', "Köln" ,'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "footer": CLEAN + "\nSource: a survey\n# made by hand, mostly\n(4 rows)\n",
    "two files joined": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:]),
    "text after a quote": CLEAN.replace(",a\n", ',"a" or so\n'),
    "separators after the data's rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "blanks and tabs": CLEAN.replace(",", " \t")
    .replace("New York", '"New York"')
    .replace("\t\n", '\t""\n'),
    "row names": "," + HEADER + "".join(f"{i},{row}" for i, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(kind, read):
    assert_clean(read(SAVED[kind]))


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.replace("true,\n", "true\n"), "Row 4.*--pad-rows", {"pad_rows": True}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (
            CLEAN + "Total,1025678.25,,,,\n",
            "Row 6.*--skip-footer 1",
            {"skip_footer": 1},
        ),
        (
            GERMAN.replace(".2024", ".24").replace(".2023", ".23"),
            "century",
            {"date_format": "%d.%m.%y"},
        ),
    ],
)
def test_the_message_names_the_option_that_cures(content, message, cure, read):
    with pytest.raises(InputError, match=message):
        read(content)
    assert_clean(read(content, **cure))


@pytest.mark.parametrize(
    ("content", "cure", "expected"),
    [
        ("y;x\n1;1.234\n2;5\n", {"decimal": ","}, [1234, 5]),
        ("y;x\n1;1.234\n2;5\n", {"decimal": "."}, [1.234, 5]),
        ("y;x\n1;1,234\n2;5\n", {"decimal": ","}, [1.234, 5]),
        ('y,x\n1,"1,234"\n2,5\n', {"decimal": "."}, [1234, 5]),
        ("y,x\n1,1/2/1970\n2,1/3/1970\n", {"date_format": "%m/%d/%Y"}, [1, 2]),
        ("y,x\n1,1/2/1970\n2,1/3/1970\n", {"date_format": "%d/%m/%Y"}, [31, 59]),
        ("y\tx\n1\t12.500\n2\t567\n", {"decimal": ","}, [12500, 567]),
        ("y,x\n1,NA\n2,EU\n", {"na": ("",)}, [1, 0]),
    ],
)
def test_an_ambiguous_column_needs_an_option(content, cure, expected, read):
    (option,) = cure
    with pytest.raises(InputError, match=f"'x'.*--{option.replace('_', '-')}"):
        read(content, "y ~ x")
    assert read(content, "y ~ x", **cure).matrix[:, 1].tolist() == expected
    assert len(read(content, "y ~ 1").rows) == 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y,x\n1,1.234\n2,5\n", [1.234, 5]),
        ("y;x\n1,5;1.234\n2;5\n", [1234, 5]),
        ("y;x\n1.5;1.234\n2;5\n", [1.234, 5]),
        ('y,x\n1.5,"1,234"\n2,5\n', [1234, 5]),
        ("y;x\n1,5;1.234\n" + "2;5\n" * 200, [1234] + [5] * 200),
        ("y;x\n" + "2,5;5\n" * 1200 + "1;1.234\n", [5] * 1200 + [1234]),
        ("y,x\n" + "2,5\n" * 1200 + "1,0.5\n", [5] * 1200 + [0.5]),
        ("y   x\n1   2\n3  4\n", [2, 4]),
        ("y,x\n1,2 Jan 1970\n2,3 Jan 1970\n", [1, 2]),
        ("y,x\n1,1970-01-02T06:00+06:00\n2,1970-01-03\n", [1, 2]),
    ],
    ids=range(10),
)
def test_the_file_settles_what_it_can(content, expected, read):
    assert read(content, "y ~ x").matrix[:, 1].tolist() == expected


def test_missing_values_and_labels_that_look_like_them(read):
    content = "y,x,g\n1,NA,None\n2,n/a,low\n3,-999,low\n4,1,NA\n5,2,None\n6,3,low\n"
    with pytest.raises(InputError, match=r"2 in 'x', 1 in 'g'.*row 2"):
        read(content, "y ~ x + g")
    design = read(content, "y ~ 0 + g + x", missing="drop", na=("-999", "NA"))
    assert design.rows.tolist() == [6, 7]
    assert design.terms[0].labels == ("None", "low")


def test_dates_of_digits_alone_need_their_format(read, tmp_path):
    design = read("y,x\n11,19700102\n12,19700201\n", "y ~ x", date_format="%Y%m%d")
    assert design.matrix[:, 1].tolist() == [1, 31]
    _, notes = read_table(tmp_path / "data.csv", "y ~ x", None, FileOptions())
    assert notes == [
        "'x' is read as numbers. If it holds dates, give --date-format %Y%m%d."
    ]


def test_a_row_is_empty_only_if_every_column_is(read):
    with pytest.raises(InputError, match="Missing values in 1 of 3"):
        read("y,x,id\n1,2,1\n,,2\n3,5,3\n", "y ~ x")


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["10", "9", "10"], ("9", "10")),
        (["1.1", "1.10", "1.2"], ("1.1", "1.10", "1.2")),
        (["007", "7", "8"], ("007", "7", "8")),
        (["9" * 20, "9" * 19 + "8", "1"], ("1", "9" * 19 + "8", "9" * 20)),
    ],
)
def test_identifiers_stay_apart(cells, levels, read):
    content = "y,g\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert read(content, "y ~ (1 | g)").groups[0].levels == levels


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("y,x\n", {}, "no rows"),
        ("y,x\n1,2\n1,5,3\n", {}, "Row 3 has more cells"),
        ("y,x\n1,2\n1,5,\n1,5,3\n", {}, "Row 4 has more cells"),
        ('y,x,z\n1,2,"a\n3,4,b\n5,6,c\n', {}, "quote that opens a cell in row 2"),
        (
            'y,x,z\n1,2,a\n3,4,"b\n5,6,c\n7,8,"d\n',
            {},
            "quote that opens a cell in row 3",
        ),
        ('y,x\n1,2\n3,"4', {}, "quote that opens a cell in row 3"),
        ("title\n\ny,x\n1,2\n\n3,oops\n4,5\n", {}, "'oops' in row 6"),
        ("y;x\n1;1.5\n2;2,5\n", {}, "'2,5' in row 3"),
        ("y;x\n1;1.5\n2;2\n", {"decimal": ","}, "'1.5' in row 2"),
        ("y,x\n1,2024-01-02\n2,2024-02-31\n", {}, "'2024-02-31' in row 3"),
        ("g,y,x\na,1,2\nSubtotal,1,2\nb,3,5\n", {}, "Row 3 looks like a subtotal"),
        ("g,y,x\na,1,2\nb,3,5\nc,2,2\n,6,9\n", {}, "Row 5 holds the sum"),
        ("y,x,x\n1,2,3\n", {}, "2 columns named 'x'"),
        ("Y,X\ny,1\nn,2\n", {}, "Did you mean 'Y'"),
        ("1,2\n3,4\n", {}, "--no-header"),
        ("y,x\n1,2\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        ("y,x\n1,2\n", {"encoding": "latin-99"}, "Unknown --encoding"),
        ("y,x\n1,2\n", {"separator": ";;"}, "--separator must"),
        ("y,x\n1,2\n", {"date_format": "%Q"}, "--date-format"),
        ("y,x\n1,2\n", {"skip_rows": 5}, "empty after row 5"),
        ("y,x\n1,2\n", {"sheet": "a"}, "is for workbooks"),
        ("y,x\n1,2\n", {"name": "a.xlsx"}, "as a workbook"),
        ("y,x\n1,2\n", {"name": "a.parquet"}, "as Parquet"),
        ("y,x\n1,2\n", {"name": "a.csv.gz"}, "Cannot read"),
    ],
)
def test_a_bad_file_is_explained(content, options, message, read):
    with pytest.raises(InputError, match=message):
        read(content, "y ~ x", **options)


@pytest.mark.parametrize("names", [("1", "2", "3"), ("7", "2", "5"), ("a", "c", "b")])
@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("separator", " \t;,")
def test_row_names_without_a_heading(separator, quote, names, read):
    lines = [f"{quote}x{quote},{quote}y{quote}"]
    lines += [f"{quote}{name}{quote},{i}.5,{i}" for i, name in enumerate(names)]
    content, options = "\n".join(lines).replace(",", separator), {}
    if separator == "," and not quote:
        with pytest.raises(InputError, match="--row-names"):
            read(content, "y ~ x")
        options = {"row_names": True}
    design = read(content, "y ~ x", **options)
    assert design.matrix[:, 1].tolist() == [0.5, 1.5, 2.5]
    assert design.response.values.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "rows", ["1;2;3\n1;4;5\n", "0.5;2;3\n1.5;4;5\n", "1;2;3\n2;4\n"]
)
def test_an_extra_cell_that_is_no_row_name_shifts_nothing(rows, read):
    with pytest.raises(InputError, match="Row 2 has more cells"):
        read("y;x\n" + rows, "y ~ x")


@pytest.mark.parametrize("rows", ["1 0.5 3\n2 1.5 5\n", "1;0,5;3\n2;1,5;5\n"])
def test_without_a_header_the_separator_shows_the_columns(rows, read):
    for formula in ("V3 ~ V2", "V1 ~ V2"):
        assert read(rows, formula, header=False).matrix[:, 1].tolist() == [0.5, 1.5]


def test_a_total_shows_in_a_column_that_is_not_used(read):
    rows = "".join(f"{i % 3},{i % 2},10\n" for i in range(12))
    with pytest.raises(InputError, match="sum of the rows above in 'n'"):
        read(f"y,x,n\n{rows}1,0.5,120\n", "y ~ x")


def test_options_that_place_the_table(read):
    design = read(
        "a#b\n1#2\n3#5\n", "V1 ~ V2", separator="#", skip_rows=1, header=False
    )
    assert design.matrix[:, 1].tolist() == [2, 5]
    assert len(read("y,g\n1,a\n2,b\n3,Total\n", "y ~ g", skip_footer=0).rows) == 3


def test_compressed_files_and_the_size_limit(read, monkeypatch):
    assert_clean(read(gzip.compress(CLEAN.encode()), name="data.csv.gz"))
    monkeypatch.setattr(_read, "MAX_BYTES", 1000)
    for name, pack in (("data.csv", bytes), ("data.csv.gz", gzip.compress)):
        with pytest.raises(InputError, match="more than the limit"):
            read(pack(CLEAN.encode() * 10), name=name)


def test_parquet(read):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"]).set_index("city")
    assert_clean(read(frame.to_parquet(), name="data.parquet"))


def test_workbook(read):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"]).fillna("")
    book = openpyxl.Workbook()
    book.active.append(["About this survey"])
    book.create_sheet("empty")
    sheet = book.create_sheet("results")
    for row in (["Pay by city"], [], list(frame), *frame.itertuples(index=False)):
        sheet.append([None, *row])
    book.save(content := io.BytesIO())
    design = read(content.getvalue(), name="data.xlsx")
    assert_clean(design)
    assert design.rows.tolist() == [4, 5, 6, 7]
    assert_clean(read(content.getvalue(), name="data.XLSX", sheet="results"))
    with pytest.raises(InputError, match="Did you mean 'results'"):
        read(content.getvalue(), name="data.xlsx", sheet="result")


def test_damaged_files_are_read_or_raise_input_errors(read):
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        text = list(random.choice([CLEAN, GERMAN, AMERICAN]))
        for place in random.integers(len(text), size=random.integers(1, 4)):
            text[place] = random.choice([*',;"\n\r\t .-#', "", "\0", "NA"])
        try:
            read("".join(text[: random.integers(len(text) * 3)]), missing="drop")
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
