"""When an incident is worth reporting again. Each reason waits longer every time that it is used."""

from fedids.sidecar.detect.case import MINUTE, Case
from fedids.sidecar.eve.flows import SECOND

_HOUR, _DAY = 60 * MINUTE, 24 * 60 * MINUTE
_PROMPT_TURNS = 8
_QUIET = 30 * SECOND  # Well over the 11 s by which Suricata spreads the records of one moment.


def reason_to_update(case: Case, span: int, clock: int, now: int) -> str | None:
    """For an incident with flows that no report has counted. `now` is the log's time."""
    tally, reported = case.tally, case.reported

    def wait(reason: str, first: int, longest: int, factor: int = 2) -> int:
        return min(first * int(factor ** min(reported.updates.get(reason, 0), 40)), longest)

    if case.success and not reported.success:
        return "succeeded"
    turns = reported.updates.get("turned", 0) - _PROMPT_TURNS
    if case.turn and (turns < 0 or clock - reported.at >= min(MINUTE << turns, _HOUR)):
        return "turned"
    went_on, silence = tally.last - reported.last, clock - case.heard_at
    grew = case.breadth > reported.breadth or tally.flows >= 10 * reported.flows
    if grew and went_on >= wait("grew", 5 * MINUTE, _DAY, 4):
        return "grew"
    if not grew and went_on >= wait("lasts", _HOUR, _DAY):
        return "lasts"
    if (grew or tally.flows >= 2 * reported.flows) and silence >= wait("paused", _QUIET, span, 4):
        return "paused"
    # Records may still come for a time that the log has long passed, so a moment of silence is needed too.
    if silence >= span or (now - tally.last > span and silence >= wait("over", SECOND, span, 4)):
        return "over"
    return None


def note_report(case: Case, reason: str, clock: int) -> None:
    reported, tally = case.reported, case.tally
    reported.count, reported.at, case.turn = reported.count + 1, clock, b""
    reported.flows, reported.breadth, reported.last = tally.flows, case.breadth, tally.last
    reported.success = bool(case.success)
    reported.updates[reason] = reported.updates.get(reason, 0) + 1
