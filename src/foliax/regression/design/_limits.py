"""How large a design may be. Each limit is checked before the memory is taken."""

from foliax.errors import InputError

MAX_CELLS = 500_000_000
MAX_COLUMNS = 20_000
MAX_FACTORS_IN_A_TERM = 10
MAX_FIELD_LEVELS = 10_000
MAX_KNOTS = 500
MAX_LABELS = 200
MAX_NESTING = 30


def check_size(rows: int, columns: int, widest: str) -> None:
    """Refuse a dense matrix past the limits; `widest` is the term most to blame."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The design would have {rows:,} rows and {columns:,} columns; the limits "
            f"are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. The widest term is "
            f"{widest!r}. A factor with many levels fits as a group term, as in "
            "(1 | g)."
        )


def check_area_count(count: int) -> None:
    if count > MAX_FIELD_LEVELS:
        raise InputError(
            f"The map has {count:,} areas, and the limit is {MAX_FIELD_LEVELS:,}."
        )


def check_term_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"The formula expands to more than {MAX_COLUMNS:,} terms.")
