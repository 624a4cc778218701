"""From a formula's text to its syntax, and to columns. It knows no kind of term."""
