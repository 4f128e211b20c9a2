"""Which sites to remove, and why.

The published FLDetector removes whoever is least predictable, which among a few unlike sites is
the most unusual honest one. The default asks for evidence that being unusual does not produce.
Its limits were set between what honest and malicious sites showed on seeds below 100.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec
import numpy as np

from fedids.training.learning.gap import upper_cluster
from fedids.training.learning.network import random_stream
from fedids.training.learning.prediction import WINDOW
from fedids.training.learning.signals import Signals

_PAPER_START = 50
_FEWEST_ROUNDS = 4
_YOUNG_STEPS = 15  # Until then any site sways the model, and its effect counts for less.
_HONEST_COSINE = 0.5  # About what an honest update has with the coordinator's.


class Suspicion(msgspec.Struct, frozen=True):
    level: float
    reason: str = ""  # Empty unless the site should be removed.


class _Case(NamedTuple):
    """Each measure is divided by its limit, and a case is as strong as its weakest measure."""

    level: float
    reason: str


def suspicion(recent: Sequence[Signals], replayed: bool) -> Suspicion:
    """The strongest case against a site. A level of 1 removes it, and fewer rounds need more evidence."""
    tests = (_unmarked, _unpredictable, _contradictory, _hides_attacks)  # The most specific reason first.
    cases = [test(recent) for test in (tests if replayed else (_unpredictable, _hides_attacks))]
    level = max(0, *(case.level for case in cases)) * len(recent) / WINDOW
    if level < 1 or len(recent) < _FEWEST_ROUNDS:
        return Suspicion(min(level, 0.99))
    reason = next(case.reason for case in cases if case.level >= 1)
    return Suspicion(level, f"in its last {len(recent)} rounds, {reason}")


def _harm(recent: Sequence[Signals]) -> float:
    return fmean(s.effect.attack_loss + s.effect.normal_loss for s in recent)


def _unmarked(recent: Sequence[Signals]) -> _Case:
    mark = fmean(s.mark for s in recent)
    return _Case(
        (_HONEST_COSINE - mark) / (_HONEST_COSINE - 0.1),
        f"its updates {'reversed' if mark < -0.1 else 'showed no trace of'} the training on reference "
        f"traffic that every site does (cosine {mark:.2f}, where an honest site has about {_HONEST_COSINE})",
    )


def _unpredictable(recent: Sequence[Signals]) -> _Case:
    error = fmean(s.error for s in recent)
    return _Case(
        min((error - 1) / 0.8, _harm(recent) / 0.1),
        f"its updates were {error:.1f} times as far from their prediction as the median site's, "
        "and made the model worse on reference traffic",
    )


def _hides_attacks(recent: Sequence[Signals]) -> _Case:
    hidden = fmean(s.effect.hidden * min(s.step / _YOUNG_STEPS, 1) for s in recent)
    plain = fmean(s.effect.plain_hidden * min(s.step / _YOUNG_STEPS, 1) for s in recent)
    return _Case(
        min(hidden / 0.21, plain / 0.06),
        f"its updates made the model pass {fmean(s.effect.hidden for s in recent):.0%} of known attacks "
        "as ordinary traffic, so it may be labelling attacks as normal",
    )


def _contradictory(recent: Sequence[Signals]) -> _Case:
    agreement = fmean(s.agreement for s in recent)
    attack_loss = fmean(s.effect.attack_loss for s in recent)
    return _Case(
        min((_HONEST_COSINE - agreement) / (_HONEST_COSINE - 0.16), attack_loss / 0.22, _harm(recent) / 0.5),
        f"its own rows cancelled the training on reference traffic (cosine {agreement:.2f}) and made the "
        "model worse at naming attacks, so its labels may be wrong",
    )


def published(
    recent: Mapping[str, Sequence[Signals]], seed: int, step: int, rounds: int
) -> dict[str, Suspicion]:
    """The published scores and decision. It decides from round 50, or from half way through a shorter run."""
    scores = np.array([fmean(s.score for s in signals) for signals in recent.values()])
    deciding = step + 1 >= max(WINDOW + 1, min(_PAPER_START, rounds // 2))
    upper = upper_cluster(scores, random_stream("gap", seed, step)).tolist() if deciding else []
    reason = "the gap statistic found two clusters of prediction errors, and it is in the upper one"
    return {name: Suspicion(float(scores[i]), reason if i in upper else "") for i, name in enumerate(recent)}
