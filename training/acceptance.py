"""The test that a finished model must pass at each site: no worse than the model in service.

Both models score the same flows, so only the flows on which they differ count. A loss fails the
candidate if it is larger than a small allowance, and larger than chance would make it.
"""

from collections import Counter
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np

from fedids.sidecar.detection.classes import ATTACK_FAMILIES, CLASSES, NORMAL
from fedids.sidecar.detection.model import Model
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import Mask
from fedids.sidecar.terminal import counted
from fedids.training.generator.lessons import trusted_rows
from fedids.training.labelling.dataset import Dataset
from fedids.training.labelling.kinds import kind_name
from fedids.training.labelling.labeller import PRESUMED
from fedids.training.rows import Labels, Rows

REFERENCE_SEED, REFERENCE_ROWS = 0x7E57_0000, 8000  # Not a seed that any training rehearses.

# The share of a group's flows that may turn wrong, beyond those that turn right.
FALSE_FLAG_ALLOWANCE, LABELLED_ALLOWANCE, FAMILY_ALLOWANCE, KIND_ALLOWANCE = 0.002, 0.02, 0.02, 0.1
STANDARD_ERRORS = 2.0
# Of the reference attack flows that the bundled model flags. Small losses cannot add up beyond this.
FLOOR = 0.9


class Verdict(NamedTuple):
    accepted: bool
    reasons: list[str]  # Why not. These and the scores hold only counts.
    scores: dict[str, float]
    advice: list[str]  # It names hosts, so it must stay at the site.


class _Outcome(NamedTuple):
    """Which rows each model flags."""

    labels: Labels
    before: Mask
    after: Mask

    def loss(self, name: str, group: Mask, allowance: float) -> Iterator[str]:
        attack = self.labels[group] != NORMAL
        was_right, is_right = self.before[group] == attack, self.after[group] == attack
        lost, won = int(np.sum(was_right & ~is_right)), int(np.sum(is_right & ~was_right))
        if lost - won > max(allowance * len(attack), STANDARD_ERRORS * sqrt(lost + won)):
            yield (
                f"it {'misses' if attack[0] else 'flags'} {np.sum(~is_right):,} of {len(attack):,} {name}, "
                f"against {np.sum(~was_right):,} for the model in service"
            )

    def scores(self, name: str) -> Iterator[tuple[str, float]]:
        for measure, group in (("recall", self.labels != NORMAL), ("false_flag_rate", self.labels == NORMAL)):
            if group.any():
                yield f"{name}_{measure}", float(self.after[group].mean())
                yield f"{name}_{measure}_in_service", float(self.before[group].mean())


def judge(candidate: Model, in_service: Model, dataset: Dataset) -> Verdict:
    def outcome(rows: Rows) -> _Outcome:
        return _Outcome(rows.labels, _flags(in_service, rows), _flags(candidate, rows))

    bundled, reference_rows = Model(), trusted_rows(REFERENCE_SEED, REFERENCE_ROWS)
    reference, own = outcome(reference_rows), outcome(dataset.rows[dataset.is_held_out])
    presumed = dataset.examples.strata[dataset.is_held_out] == PRESUMED
    noisier = list(own.loss("unlabelled flows of this site", presumed, FALSE_FLAG_ALLOWANCE))
    reasons = [
        *_changed_meaning(candidate, in_service, bundled),
        *_below_floor(reference, _flags(bundled, reference_rows)),
        *_attack_losses(reference, "reference"),
        *reference.loss("ordinary reference flows", reference.labels == NORMAL, FALSE_FLAG_ALLOWANCE),
        *_attack_losses(own, "this site's"),
        *own.loss("flows labelled clean", ~presumed & (own.labels == NORMAL), LABELLED_ALLOWANCE),
        *noisier,
    ]
    advice = _newly_flagged(candidate, dataset) if noisier else []
    return Verdict(
        not reasons, reasons, dict([*own.scores("held_out"), *reference.scores("reference")]), advice
    )


def _flags(model: Model, rows: Rows) -> Mask:
    flagged: Mask = 1 - model.score(rows.vector, rows.context)[:, NORMAL] >= model.info.thresholds.flow
    return flagged


def _changed_meaning(candidate: Model, in_service: Model, bundled: Model) -> Iterator[str]:
    """What can silence a model, or make it noisy, without showing in the flows that it flags."""
    new, old = candidate.info.thresholds.incident, in_service.info.thresholds.incident
    if new not in (old, bundled.info.thresholds.incident):
        yield f"it opens an incident at {new:g} flagged flows, not at {old:g} as the model in service does"
    if any(c.family not in ATTACK_FAMILIES for c in candidate.info.classes[NORMAL + 1 :]):
        yield "it has attack classes that belong to no attack family, and so would raise no alert"


def _below_floor(reference: _Outcome, bundled: Mask) -> Iterator[str]:
    attack = reference.labels != NORMAL
    found, known = np.sum(reference.after & attack), np.sum(bundled & attack)
    if found < FLOOR * known:
        yield f"it finds {found:,} reference attack flows, where the bundled model finds {known:,}"


def _attack_losses(outcome: _Outcome, whose: str) -> Iterator[str]:
    """By family, and then by kind, so that a gain in one cannot pay for the loss of another."""
    families = np.array([c.family for c in CLASSES])[outcome.labels]
    kinds = np.array([kind_name(index) for index in range(len(CLASSES))])[outcome.labels]
    for family in ATTACK_FAMILIES:
        losses = list(outcome.loss(f"{whose} {family} flows", families == family, FAMILY_ALLOWANCE))
        for kind in [] if losses else np.unique(kinds[families == family]):
            losses += outcome.loss(f"{whose} {kind} flows", kinds == kind, KIND_ALLOWANCE)
        yield from losses


def _newly_flagged(candidate: Model, dataset: Dataset) -> list[str]:
    """Unlabelled traffic may hold the very attack that another site has just taught the model."""
    flagged = _flags(candidate, dataset.rows) & (dataset.examples.strata == PRESUMED)
    sources = Counter(map(addresses.text, dataset.examples.flows["src"][flagged]))
    return [
        f"The new model flags {counted(flows, 'sampled flow')} from {host}. If that is an attack, label it "
        f"(fedids-train label KIND --source {host}); if not, label it clean."
        for host, flows in sources.most_common(3)
    ]
