from tests.quick import quick_compilation  # noqa: F401
