from tests.flows.quick import quick_compilation  # noqa: F401
