"""How large a design may be. Each limit is checked before the memory is taken."""

from foliax._memory import check_memory
from foliax.errors import InputError

MAX_AREAS = 100_000  # A default fit's draws of BYM2 then take up to 6 GB, ...
MAX_CELLS = 200_000  # ... as do those of so many steps, or steps of groups or areas.
MAX_COLUMNS = 5000  # The approximation takes the cube of this.
MAX_FACTORS_IN_A_TERM = 10  # Coding looks at each subset of them.
MAX_FIELD_LEVELS = 10_000  # Of a known covariance. A dense basis then takes 800 MB.
MAX_KNOTS = 500  # A smooth is dense, so each knot costs a number a row.
MAX_LABELS = 200  # A response with more is surely a number.
MAX_NESTING = 30  # The parser then stays within Python's limit on recursion.
MAX_NUMBERS = 500_000_000  # 4 GB
MAX_TERMS = 20_000  # Past the limit on columns, yet quick to expand.
MAX_VARYING = 16  # A group's correlations grow as the square of its columns.


def check_size(rows: int, columns: int, widest: str) -> None:
    """Refuse a dense matrix past the limits; `widest` is the term most to blame."""
    cure = (
        f"The widest term is {widest!r}. A factor with many levels fits as a group "
        "term, as in (1 | g)."
    )
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The formula makes {columns:,} columns, and the limit is "
            f"{MAX_COLUMNS:,}. {cure}"
        )
    what = f"A design of {rows:,} rows and {columns:,} columns"
    check_memory(8 * rows * columns, what, cure)


def check_room(rows: int, columns: int, varying: int, predictors: int) -> None:
    """Refuse a fit that memory cannot hold. `predictors` share the design's `columns`.

    Rows with groups are sorted, which copies them once.
    """
    numbers = columns * (2 if varying else 1) + 8 + predictors * (8 + 8 * varying)
    check_memory(
        8 * rows * numbers,
        f"A fit of {rows:,} rows and {columns:,} columns",
        "Use fewer rows or columns, write a factor with many levels as (1 | g), or "
        'spread the rows over several machines with split="rows".',
    )


def check_numbers(numbers: int, what: str, cure: str = "") -> None:
    """Refuse too large an array of draws."""
    if numbers > MAX_NUMBERS:
        raise InputError(
            f"{what} would take {8 * numbers / 1e9:,.1f} GB, and the limit is "
            f"{8 * MAX_NUMBERS / 1e9:g} GB. Ask for fewer draws with draws={cure}."
        )


def check_area_count(count: int) -> None:
    if count > MAX_AREAS:
        raise InputError(
            f"The map has {count:,} areas, and the limit is {MAX_AREAS:,}."
        )


def check_term_count(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(f"The formula expands to more than {MAX_TERMS:,} terms.")
