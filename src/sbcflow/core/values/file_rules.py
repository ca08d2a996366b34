"""The limits on a file of values and the words of its refusals, which JSON and R dump share."""

MAX_DEPTH = 32
MAX_NUMBERS = 100_000_000

NO_GAPS = "Stan has no missing values: leave out the rows that lack one."


def holds_gap(name: str) -> str:
    return f"'{name}' holds null or NA. {NO_GAPS}"


def holds_text(name: str, text: str) -> str:
    return (
        f"'{name}' holds the text {text[:30]!r}, but Stan takes only numbers. Write numbers with "
        "a decimal point, and a factor as its codes: as.integer() in R."
    )


def too_deep(name: str) -> str:
    return f"'{name}' is nested over {MAX_DEPTH} levels deep, which is the limit."


def whole_number(digits: str) -> int | float:
    """Read digits as an integer, or as a real if they are too large for NumPy's integers."""
    number = float(digits)
    return int(digits) if abs(number) < 2**63 else number
