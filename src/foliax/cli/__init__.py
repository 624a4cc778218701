"""The `foliax` command. Heavy libraries are imported only once a command runs."""

from foliax.cli._app import main

__all__ = ["main"]
