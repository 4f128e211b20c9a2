"""Reading NSL-KDD, as it is distributed and as people keep it."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import plain
from fedids.sidecar.features.schema import CATEGORIES, COLUMNS, Table, to_vector
from fedids.sidecar.model.classes import CLASS_INDEX, KDD_CLASSES
from fedids.training.data.rows import Rows

SOURCE = "https://www.unb.ca/cic/datasets/nsl.html"
MAX_LINE = 10_000
MAX_LINES = 1_000_000
_MAX_PREAMBLE = 100  # Lines of titles, headers or ARFF declarations.
_BLOCK = 4096

# The 17 attacks that only KDDTest+ has, each with the nearest training class of its family.
STAND_INS = {
    **dict.fromkeys(("apache2", "mailbomb", "processtable", "udpstorm"), "back"),
    **dict.fromkeys(("mscan", "saint"), "satan"),
    **dict.fromkeys(("named", "sendmail", "snmpgetattack", "worm", "xlock", "xsnoop"), "imap"),
    "snmpguess": "guess_passwd",
    **dict.fromkeys(("httptunnel", "ps", "sqlattack", "xterm"), "rootkit"),
}
TYPES = (*(c.name for c in KDD_CLASSES), *STAND_INS)

_CODES = {
    name: {value.lower(): index for index, value in enumerate(values)}
    for name, values in (CATEGORIES | {"label": TYPES}).items()
}
_FIELDS = (*COLUMNS, "label")
_ONLY_IN_DATA = {*_CODES["protocol_type"], *TYPES} - set(COLUMNS)
_LABEL_HEADINGS = {"label", "labels", "class", "attack", "attack_type", "outcome", "target", "xattack"}

_Record = tuple[int, list[str]]  # A line's number and its cells.


@dataclass(frozen=True, eq=False)
class Kdd:
    rows: Rows
    types: NDArray[np.str_]  # Each row's label in the file.

    @property
    def novel(self) -> NDArray[np.bool_]:
        """Rows of attacks that training lacks. Their label in `rows` is right only as to family."""
        return np.isin(self.types, list(STAND_INS))


def find(folder: Path, part: str) -> Path | None:
    """The folder's best file for "train" or "test": the whole set before a subset, and ARFF last."""
    pattern = re.compile(rf"(nsl[-_ ]?)?(kdd)?[-_ ]?{part}\+?(?P<rest>.*)\.(txt|csv|tsv|arff)(\.gz)?", re.I)
    matches = [(match, path) for path in folder.iterdir() if (match := pattern.fullmatch(path.name))]
    ranked = [(".arff" in path.name.lower(), len(match["rest"]), path) for match, path in matches]
    return min(ranked)[2] if ranked else None


def read(path: Path) -> Kdd:
    try:
        records = _records(path)
        blocks = [_table(block) for block in iter(lambda: list(islice(records, _BLOCK)), [])]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
    table = {name: np.concatenate([block[name] for block in blocks]) for name in _FIELDS}
    classes = np.array([CLASS_INDEX[STAND_INS.get(name, name)] for name in TYPES], np.int64)
    types = table["label"].astype(np.intp)
    return Kdd(Rows.without_context(to_vector(table), classes[types]), np.array(TYPES)[types])


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE or number > MAX_LINES:
                raise ValueError(
                    f"line {number} is past the limit of {MAX_LINES:,} lines of {MAX_LINE:,} characters"
                )
            if line.strip(' \t\n,;|"\x1a') and not line.startswith(("%", "#")):
                yield number, line.rstrip("\n")


def _records(path: Path) -> Iterator[_Record]:
    """The data lines, with their cells in the order of `_FIELDS`."""
    lines, preamble = _lines(path), []
    for first in islice(lines, _MAX_PREAMBLE):
        if not first[1].startswith("@") and _is_data(first[1]):
            break
        preamble.append(first[1])
    else:
        raise ValueError("no NSL-KDD rows found; a row starts like 0,tcp,http,SF")
    split = partial(_cells, delimiter=max(",;\t| ", key=lambda d: min(first[1].count(d), len(COLUMNS))))
    declared = [line.split()[1] for line in preamble if re.match(r"@attribute\s+\S", line, re.I)]
    header = declared or (split(preamble[-1]) if preamble else [])
    width = len(split(first[1]))
    order = _column_order(header, split(first[1]))
    for number, line in chain([first], lines):
        cells = split(line)
        if len(cells) == width and cells != header:
            yield number, [cells[index] for index in order]
        elif cells != header:
            raise ValueError(f"line {number} has {len(cells)} columns, but line {first[0]} has {width}")


def _is_data(line: str) -> bool:
    """Either sign is enough, so that a first row with a typing error is not taken for a header."""
    words = re.findall(r"\w+", line.lower())
    return len(words) > 10 and any(word in _ONLY_IN_DATA for word in words)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip(delimiter + " ")], delimiter=delimiter, skipinitialspace=True))


def _column_order(header: list[str], first: list[str]) -> list[int]:
    """Where each field stands: by name if the header has NSL-KDD's names, or else by position."""
    names = [plain(name.strip(" '\xa0")).replace("-", "_") for name in header]
    if len(set(names) & set(COLUMNS)) < 3:
        if len(first) not in (len(_FIELDS), len(_FIELDS) + 1):
            raise ValueError(
                f"it has {len(first)} columns, not 41 features, a label and perhaps a difficulty"
            )
        return list(range(len(_FIELDS)))
    if missing := [name for name in COLUMNS if name not in names]:
        raise ValueError(f"its header lacks {', '.join(missing)}; use a copy with all 41 features")
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise ValueError(f"its header has {repeated[0]} twice")
    order = [names.index(name) for name in COLUMNS]
    others = [index for index in range(len(first)) if index not in order]
    labels = [index for index in others if _word(first[index]) in _CODES["label"]]
    labels += [index for index, name in enumerate(names) if name in _LABEL_HEADINGS]
    if not labels or max(*order, labels[0]) >= len(first):
        raise ValueError("its rows lack a label column, or are shorter than its header")
    return [*order, labels[0]]


def _word(cell: str) -> str:
    return cell.strip().strip("'").removesuffix(".").lower()


def _table(block: list[_Record]) -> Table:
    table: Table = {}
    numbers, rows = zip(*block, strict=True)
    for name, cells in zip(_FIELDS, zip(*rows, strict=True), strict=True):
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = _code(name, cell) if name in _CODES else _number(name, cell)
            except ValueError as error:
                raise ValueError(
                    f"line {numbers[cells.index(cell)]}: {name} is {cell[:40]!r}, {error}"
                ) from None
        table[name] = np.array([values[cell] for cell in cells])
    return table


def _code(name: str, cell: str) -> int:
    word = _word(cell)
    if word in _CODES[name]:
        return _CODES[name][word]
    if name == "label" and word in ("anomaly", "attack", "dos", "probe", "r2l", "u2r"):
        raise ValueError("which does not name the attack; use KDDTrain+.txt and KDDTest+.txt, which do")
    raise ValueError("which NSL-KDD does not have")


def _number(name: str, cell: str) -> float:
    """Rates are fractions and all else is whole, which tells a decimal comma from a thousands mark."""
    text = cell.strip().strip("'")
    if name.endswith("_rate"):
        text = text.replace(",", ".")
        if re.fullmatch(r"(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text) and float(text) <= 1:
            return float(text)
        raise ValueError("not a rate from 0 to 1")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", text):
        raise ValueError("which could be units or thousands; save it without thousands marks")
    if re.fullmatch(r"[1-9]\d{0,2}([,\s]\d{3}){1,4}", text):
        return float(re.sub(r"\D", "", text))
    if re.fullmatch(r"\d{1,15}([.,]0*)?|\d(\.\d+)?[eE]\+?[01]?\d", text):
        return float(text.replace(",", "."))
    raise ValueError("not a plain whole number; use a copy that is not scaled and has no thousands marks")
