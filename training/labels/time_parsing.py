"""Times as people type them. What could be read in two ways is refused, never guessed."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXAMPLE = "'2026-03-14 09:30 Europe/Berlin' or '2026-03-14T08:30Z'"
_WITH_CLOCK = re.compile(r"(.+?)[Tt ,]+(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?) ?(.*)")
_WITHOUT_CLOCK = re.compile(r"(.*\d{4}|\d{4}\W\d\d?\W\d\d?)()(Z| [A-Za-z+-].*|)")
# Roughly what `parse_time` takes, to tell a time that has slipped out of its cell.
TIME = (
    r"(\d{4}\W\d\d?\W\d\d?|\d\d?\W[a-z]{3,9}\W\d{4}|[a-z]{3,9}\W\d\d?\W{1,2}\d{4})[\dtapm :.,]{0,24}"
    r"(z|local|utc|gmt|(utc|gmt)? ?[+-][\d:]{1,5}|[a-z]{1,12}/[\w/+-]{1,40})"
)
_DAY_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse_time(text: str, *, end: bool = False) -> int:
    """Microseconds since the epoch. Raises ValueError.

    The end of a period takes in all of its last unit: 'until 14 March' includes that day, and
    'until 09:30' that minute.
    """
    day, clock, zone = _split(text)
    moment = datetime.combine(_day(day, text), _clock(clock, text))
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"'{text}' is not between the years 1970 and 2999")
    if end:
        unit = {0: timedelta(days=1), 1: timedelta(minutes=1), 2: timedelta(seconds=1)}[clock.count(":")]
        moment += timedelta(0) if re.search("[.,]", clock) else unit - timedelta(microseconds=1)
    if not zone:
        raise ValueError(f"'{text}' has no time zone; add Z, an offset, a name or 'local', as in {_EXAMPLE}")
    moment = moment.replace(tzinfo=_zone(zone))
    if moment.timestamp() != moment.replace(fold=1).timestamp():
        raise ValueError(f"'{text}' falls in the hour when the clocks change; give its offset, as in +01:00")
    return (moment.astimezone(UTC) - EPOCH) // timedelta(microseconds=1)


def time_text(microseconds: int) -> str:
    """The second that holds this time, in a form that a spreadsheet leaves alone."""
    return f"{EPOCH + timedelta(microseconds=microseconds):%Y-%m-%dT%H:%M:%SZ}"


def _split(text: str) -> tuple[str, str, str]:
    spaced = " ".join(text.split())
    parts = len(spaced) < 100 and (_WITH_CLOCK.fullmatch(spaced) or _WITHOUT_CLOCK.fullmatch(spaced))
    if not parts:
        raise ValueError(f"'{text}' is not a time; write it as in {_EXAMPLE}")
    return parts[1], parts[2], parts[3].strip()


def _day(day: str, text: str) -> date:
    words = " ".join(re.findall(r"\w+", day))
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    if re.fullmatch(r"\d\d? \d\d? \d+", words):
        raise ValueError(f"'{text}' could have its day or its month first; write it as in {_EXAMPLE}")
    raise ValueError(f"'{text}' has no valid date; write it as in {_EXAMPLE}")


def _clock(clock: str, text: str) -> time:
    if not clock:
        return time()
    digits = clock.replace(" ", "").replace(",", ".")
    form = "%H:%M" + ":%S" * (digits.count(":") - 1) + ".%f" * digits.count(".")
    try:
        return datetime.strptime(
            digits, form.replace("%H", "%I") + "%p" if digits[-1] in "Mm" else form
        ).time()
    except ValueError:
        raise ValueError(f"'{text}' has no valid time of day") from None


def _zone(zone: str) -> tzinfo | None:
    """None is this machine's zone. Abbreviations are refused: IST and CST each name several."""
    if zone.lower() == "local":
        return None
    if zone.upper() in ("Z", "UTC", "GMT"):
        return UTC
    with suppress(ValueError, KeyError, OSError):
        if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", zone):
            return datetime.strptime(f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}", "%z").tzinfo
        if "/" in zone:
            return ZoneInfo(zone)
    raise ValueError(
        f"'{zone}' is not a time zone; use Z, an offset such as +01:00, Europe/Berlin or 'local'"
    )
