"""The customary ways to write that a value is a part of a hundred."""

import re

_SIGN = "%|percent|percentage|pct"
_BASIS = "wt|w|weight|m|mass|v|vol|volume|w/w|m/m|v/v|w/v|wt/wt|dw|dm|dry|matter|soil|by|of"
_PERCENT = re.compile(rf"({_BASIS})*({_SIGN})({_BASIS})*|g/100g|g100g-1|dag/kg|dagkg-1")


def is_percent(unit: str) -> bool:
    """Say whether a unit is such as "%", "wt%" or "% (w/w)". A rate, as "%/year", is not."""
    letters = re.sub(r"[\s.()\[\]_]|-(?!1)", "", unit.lower())
    return _PERCENT.fullmatch(letters) is not None
