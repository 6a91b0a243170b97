"""Text for a terminal."""

import re

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33"}


class Painter:
    """Gives text a style, or leaves it plain. Control characters, which could steer the terminal, become visible."""

    def __init__(self, color: bool) -> None:
        self._color = color

    def __call__(self, text: str, style: str = "") -> str:
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._color and style and text else text


def table(rows: list[list[str]], right: int = 0) -> list[str]:
    """Rows with their cells in columns. The first `right` columns are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def aligned(row: list[str]) -> str:
        return "  ".join((cell.rjust if at < right else cell.ljust)(widths[at]) for at, cell in enumerate(row))

    return [aligned(row).rstrip() for row in rows]


def duration(seconds: float) -> str:
    scale, unit = next((each for each in ((1, "s"), (1e3, "ms"), (1e6, "us")) if seconds * each[0] >= 1), (1e9, "ns"))
    return f"{seconds * scale:.{3 if seconds * scale < 999.5 else 4}g} {unit}"
