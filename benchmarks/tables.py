"""Markdown tables for the docs, printed a row at a time as the figures are measured."""

from collections.abc import Iterable


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_headings(*headings: object) -> None:
    print_row(*headings)
    print("|" + "---|" * len(headings), flush=True)


def table(headings: str, rows: Iterable[Iterable[object]]) -> None:
    """`headings` are separated by " | "."""
    print_headings(*headings.split(" | "))
    for row in rows:
        print_row(*row)
    print()
