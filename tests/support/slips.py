"""Small tables, and every way in which one slip of the fingers changes them."""

import csv
import io
import re

from fedids.sidecar.base.errors import InputError

NOTES = ("", "the scanner", "Nessus, weekly", "ticket #4711", "racks 1, 2", 'a 19" rack', "see 10.9.9.9; old")
MARKS = ("#", '"', "\u201c", "\u201d")


def table(random, rows):
    """The rows and a note, in any order of columns, as a spreadsheet saves them or a person types them."""
    headings = [name for name in rows[0] if any(row[name] for row in rows) or random.random() < 0.5]
    headings.append("note")
    random.shuffle(headings)
    separator, text = random.choice(",,;\t"), io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows([row.get(name, random.choice(NOTES)) for name in headings] for row in rows)
    return text.getvalue(), separator


def stray_marks(text):
    """All but a # that begins a row, which is how a row is taken out on purpose."""
    for place in range(len(text)):
        before = text[:place].rpartition("\n")[2]
        is_in_word = re.fullmatch(r"[\w.:/-]{2}|\d,|,\d", text[place - 1 : place + 1])
        for mark in MARKS if is_in_word else (*MARKS, " #", " # "):
            if "#" not in mark or before.strip('"') or "\n" not in text[:place]:
                yield text[:place] + mark + text[place:]


def quote_slips(text):
    for quote in re.finditer('"', text):
        for typed in ("", "\u201c", "'"):
            yield text[: quote.start()] + typed + text[quote.end() :]
    yield re.sub(r'"([^"\n]*)"', "\u201c\\1\u201d", text)
    edges = sorted({at for mark in re.finditer(r"[,;\t\n]", text) for at in mark.span()} | {0})
    for first in edges:
        for second in edges:
            if first < second:
                yield f'{text[:first]}"{text[first:second]}"{text[second:]}'


def heading_slips(text):
    headings, rows = text.split("\n", 1)
    for place in range(len(headings)):
        for typed in ("", "x", "0", " ", headings[place] * 2):
            yield f"{headings[:place]}{typed}{headings[place + 1 :]}\n{rows}"
    for word in re.finditer(r"\w+", headings):
        yield f"{headings[: word.start()]}{headings[word.end() :]}\n{rows}"


def separator_slips(text, separator):
    """One too many in a note, or one that is missing or mistyped after a note."""
    for note in re.finditer("|".join(re.escape(note.replace('"', '""')) for note in NOTES if note), text):
        for place in range(note.start(), note.end() + 1):
            yield text[:place] + separator + text[place:]
        end = note.end() + (text[note.end()] == '"')
        for typed in ("", " ", ".", *",;\t".replace(separator, "")) if text[end] == separator else ():
            yield text[:end] + typed + text[end + 1 :]


def all_slips(text, separator):
    return [*stray_marks(text), *quote_slips(text), *heading_slips(text), *separator_slips(text, separator)]


def harmful(path, read, text, slipped, is_within):
    """The slipped texts that lose or widen a row, or whose error names no line."""
    path.write_text(text)
    meant, found = read(path), []
    for other in slipped:
        path.unlink()  # Overwriting makes some file systems flush.
        path.write_text(other)
        try:
            rows = read(path)
        except InputError as error:
            is_harmless = re.search(r", line \d+: ", str(error))
        else:
            is_harmless = len(rows) == len(meant) and all(map(is_within, rows, meant))
        if not is_harmless:
            found.append(other)
    return found
