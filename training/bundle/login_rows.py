"""What the model is taught about logins whose shape leaves the question open."""

import numpy as np

from fedids.sidecar.eve.flows import Mask
from fedids.sidecar.features.context import CONTEXT, Column, log_count
from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.training.data.rows import Rows
from fedids.training.synthetic.random_generator import RandomGenerator

_GIVEN = 0.12
_OLD_FROM_FLOWS, _OLD_FROM_SHARE = 10, 0.45
_MANY_LOGINS = 6
_SHORT_LOGIN = 1.8  # In `small_sent`: 3,600 bytes.
_SHORT_ANSWER, _FEW_PACKETS = 1.35, 1.45  # In `small_received` and `few_sent`: 2,700 bytes, 23 packets.


def with_habits(rows: Rows, generator: RandomGenerator) -> Rows:
    """An old habit excuses a suspicious shape, and never excuses refusals. Changes `rows`.

    A habit takes days, which few scenes and no recording last. So some logins are given one.
    """
    column = _columns(rows)
    guesses = rows.labels == CLASS_INDEX["guess_passwd"]
    logins = (column["login_service"] * column["from_inside"] > 0) & (guesses | (rows.labels == NORMAL))
    given = np.flatnonzero(logins & generator.mask(_GIVEN, len(rows)))
    column["habit_flows"][given] = log_count(_OLD_FROM_FLOWS * 400 ** generator.rng.random(len(given)))
    column["habit_share"][given] = generator.rng.uniform(_OLD_FROM_SHARE, 0.98, len(given))
    old = column["habit_flows"] >= log_count(np.array(_OLD_FROM_FLOWS))
    old &= column["habit_share"] >= _OLD_FROM_SHARE
    rows.labels[guesses & old & (column["sweep_refusals_4h"] == 0)] = NORMAL
    return rows


def without_doubtful(rows: Rows) -> Rows:
    """Without the replies, many short logins from the internet are far more often guesses than jobs."""
    column = _columns(rows)
    doubtful = column["login_service"] * column["one_way"] > 0
    doubtful &= column["from_inside"] + column["failed"] == 0
    doubtful &= (column["small_sent"] < _SHORT_LOGIN) & (column["mail_port"] == 0)
    return _without_repeated_jobs(rows, doubtful)


def without_short_library_jobs(generated: Rows) -> Rows:
    """Generated SSH jobs can be smaller than any recorded library's, and as small as hydra's guesses."""
    column = _columns(generated)
    short = (column["ssh_library"] > 0) & (column["one_way"] == 0)
    short &= (column["small_received"] < _SHORT_ANSWER) & (column["few_sent"] < _FEW_PACKETS)
    return _without_repeated_jobs(generated, short)


def _without_repeated_jobs(rows: Rows, chosen: Mask) -> Rows:
    """Leave out the chosen rows that are ordinary and one of many logins."""
    repeated = _columns(rows)["sweep_flows_4h"] >= log_count(np.array(_MANY_LOGINS))
    return rows[np.flatnonzero(~(chosen & repeated & (rows.labels == NORMAL)))]


def _columns(rows: Rows) -> dict[str, Column]:
    return dict(zip(CONTEXT, rows.context.T, strict=True))
