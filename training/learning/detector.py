"""Which sites to remove, and why.

The published FLDetector removes whoever is least predictable, which among a few unlike sites is
the most unusual honest one. The default asks for evidence that being unusual does not produce.
Its limits were set between what honest and malicious sites showed on seeds below 100.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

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


def suspicion(recent: Sequence[Signals], rehearsed: bool) -> Suspicion:
    """The strongest case against a site. A level of 1 removes it, and fewer rounds need more evidence."""
    level, reason = max(_cases(recent, rehearsed))
    level = max(level, 0) * len(recent) / WINDOW
    if level < 1 or len(recent) < _FEWEST_ROUNDS:
        return Suspicion(min(level, 0.99))
    return Suspicion(level, f"in its last {len(recent)} rounds, {reason}")


def _cases(recent: Sequence[Signals], rehearsed: bool) -> Iterator[tuple[float, str]]:
    """Each measure is divided by its limit, and a case is as strong as its weakest measure."""
    maturity = [min(s.step / _YOUNG_STEPS, 1) for s in recent]
    error = fmean(s.error for s in recent)
    harm = fmean(s.effect.attack_loss + s.effect.normal_loss for s in recent)
    yield (
        min((error - 1) / 0.8, harm / 0.1),
        f"its updates were {error:.1f} times as far from their prediction as the median site's, "
        "and made the model worse on trusted traffic",
    )
    hidden = [s.effect.hidden for s in recent]
    plain = [s.effect.plain_hidden for s in recent]
    yield (
        min(np.dot(hidden, maturity) / 0.21, np.dot(plain, maturity) / 0.06).item() / len(recent),
        f"its updates made the model pass {fmean(hidden):.0%} of known attacks as ordinary traffic, "
        "so it may be labelling attacks as normal",
    )
    if not rehearsed:
        return
    mark = fmean(s.mark for s in recent)
    yield (
        (_HONEST_COSINE - mark) / (_HONEST_COSINE - 0.1),
        f"its updates {'reversed' if mark < -0.1 else 'showed no trace of'} the training on trusted traffic "
        f"that every site does (cosine {mark:.2f}, where an honest site has about {_HONEST_COSINE})",
    )
    agreement = fmean(s.agreement for s in recent)
    attack_loss = fmean(s.effect.attack_loss for s in recent)
    yield (
        min((_HONEST_COSINE - agreement) / (_HONEST_COSINE - 0.16), attack_loss / 0.22, harm / 0.5),
        f"its own rows cancelled the training on trusted traffic (cosine {agreement:.2f}) and made the "
        "model worse at naming attacks, so its labels may be mixed up",
    )


def published(
    recent: Mapping[str, Sequence[Signals]], seed: int, step: int, rounds: int
) -> dict[str, Suspicion]:
    """The published scores and decision. It decides from round 50, or from half way through a shorter run."""
    scores = np.array([fmean(s.score for s in history) for history in recent.values()])
    deciding = step + 1 >= max(WINDOW + 1, min(_PAPER_START, rounds // 2))
    upper = upper_cluster(scores, random_stream("gap", seed, step)).tolist() if deciding else []
    reason = "the gap statistic found two clusters of prediction errors, and it is in the upper one"
    return {name: Suspicion(float(scores[i]), reason if i in upper else "") for i, name in enumerate(recent)}
