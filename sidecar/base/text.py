"""Text for people. Nothing from a log can steer the terminal."""

from collections.abc import Container, Sequence


def printable(text: str) -> str:
    """The text on one line, with every control character spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    """'1 flow', '2,000 flows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Sequence[Sequence[object]], right: Container[int] = ()) -> list[str]:
    """A line for each row, in columns. `right` has the numbers of the columns that align to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'>' if n in right else '<'}{width}}}" for n, width in enumerate(widths))
    return [layout.format(*row).rstrip() for row in cells]
