"""Rounds away the last digits of a float, which depend on the order in which a sum was added up."""

import re

DECIMAL = re.compile(r"(?<![\w.:])\d+\.(?:\d{4,}[1-9](?:e-\d+)?|0)(?!\w|\.\d)")


def float_text(number: float) -> str:
    """As the macro of this name in contents.sql."""
    if 1e10 <= abs(number) <= 1e15:
        return f"{number:.2f}".rstrip("0").rstrip(".")
    return f"{number:.12g}"


def without_float_noise(text: str) -> str:
    """Rounds the numbers that are spelled as programs print a float, as `untyped_text` in contents.sql does."""

    def rounded(found: re.Match[str]) -> str:
        number = found[0]
        digits = number.partition("e")[0].replace(".", "").lstrip("0")
        if number.endswith(".0"):
            return number[:-2]
        return float_text(float(number)) if 15 <= len(digits) <= 17 else number

    return DECIMAL.sub(rounded, text) if "." in text else text
