from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.training.labels.time_parsing import parse_time, time_text

SECOND = 1_000_000
AFTERNOON = int(datetime(2026, 3, 14, 13, 30, tzinfo=UTC).timestamp()) * SECOND


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T13:30Z",
        "2026-03-14t13:30:00z",
        "2026-03-14T14:30:00.000000+0100",
        "2026-03-14 08:30 -05:00",
        "2026-03-14 08:30-05",
        "2026/03/14 13:30 UTC",
        "2026-3-14  14:30 Europe/Berlin",
        "14 Mar 2026 19:00 UTC+5:30",
        "March 14, 2026, 1:30 PM GMT",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_time(text) == AFTERNOON


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-03-14 13:30", "no time zone"),
        ("2026-03-14", "no time zone"),
        ("03/04/2026 13:30 UTC", "day or its month first"),
        ("03.04.26 13:30Z", "day or its month first"),
        ("2026-03-14 13:30 IST", "not a time zone"),
        ("2026-03-14 13:30 ../../etc/passwd", "not a time zone"),
        ("2026-10-25 02:30 Europe/Berlin", "clocks change"),
        ("2026-03-29 02:30 Europe/Berlin", "clocks change"),
        ("2026-02-30 13:30Z", "no valid date"),
        ("2026-03-14 25:00Z", "no valid time"),
        ("46095.5625", "no valid date"),
        ("yesterday", "not a time"),
    ],
)
def test_what_is_unclear_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "after"),
    [
        ("2026-03-14 UTC", "2026-03-15 UTC"),
        ("2026-03-29 Europe/Berlin", "2026-03-29T22:00Z"),
        ("2026-03-14 13:30Z", "2026-03-14 13:31Z"),
        ("2026-03-14 13:30:07Z", "2026-03-14 13:30:08Z"),
    ],
)
def test_an_end_takes_in_its_last_unit(text, after):
    assert parse_time(text, end=True) == parse_time(after) - 1


@given(st.integers(0, 4_000_000_000 * SECOND))
def test_a_written_time_encloses_the_exact_one(moment):
    assert parse_time(time_text(moment)) <= moment <= parse_time(time_text(moment), end=True)


@given(st.lists(st.sampled_from([*"0129-/:.,+ TZ", "2026", "9999", "03", " PM", " local", "Mar", "é", "٣"])))
def test_no_text_raises_anything_else(pieces):
    with suppress(ValueError):
        assert parse_time("".join(pieces), end=True) > -86_400 * SECOND
