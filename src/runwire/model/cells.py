"""Text from outside, in a table or a terminal, where it must stay text."""

import json
import re

# Letters and marks that draw nothing. Emoji need the two selectors that are left out.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def spelled_out(text: str) -> str:
    """With JSON's escape in place of each character that cannot be seen, such as those that only format."""

    def shown(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() and not _BLANK.match(found[0]) else json.dumps(found[0])[1:-1]

    return re.sub(r"[^\n -~]", shown, text)


def terminal_cell(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return spelled_out(text).replace("\n", "\\n")


def csv_line(cells: list[str | float | None]) -> str:
    """No cell is a formula to a spreadsheet, even to one that splits at semicolons. Numbers stay numbers."""
    return ",".join(_quoted(cell) if isinstance(cell, str) else "" if cell is None else repr(cell) for cell in cells)


def _quoted(text: str) -> str:
    parts = ("'" + part if _FORMULA.match(part) else part for part in terminal_cell(text).split(";"))
    return '"' + ";".join(parts).replace('"', '""') + '"'
