"""What the user can say about how a file is written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """None leaves the choice to the reader, which stops where the file is ambiguous."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    na: tuple[str, ...] | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    pad_rows: bool = False
    header: bool = True
    sheet: str | None = None
