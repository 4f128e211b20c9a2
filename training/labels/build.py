"""Streaming a site's flows into a bounded, labelled sample."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import Flows, Mask
from fedids.sidecar.features.groups import combine
from fedids.training.data.sample import Examples, Sample, joined, with_features
from fedids.training.labels.dataset import Dataset, Summary
from fedids.training.labels.labeller import NEARBY, PRESUMED, Labeller, Stratum

PRESUMED_ROWS = 20_000
STRATUM_ROWS = 1000
TYPED_ROWS = 30_000  # For all lines of the labels file together.


def build_dataset(
    batches: Iterable[Flows], labeller: Labeller, earlier: Dataset | None, inputs: str
) -> Dataset:
    """Labelled flows of the `earlier` dataset stay as long as their label, even if their log is gone."""
    sample = Sample(_sizes(labeller.strata))
    kept, once_wrong = _still_labelled(earlier, labeller)
    kept_ids = _identities(kept.flows)
    for examples in with_features(batches):
        if len(kept_ids):  # The stored features count: the log before these flows may be gone too.
            identities = _identities(examples.flows)
            examples = examples.take(
                kept_ids.take(kept_ids.searchsorted(identities), mode="clip") != identities
            )
        sample.add(examples, labeller.strata_of(examples))
    sample.add(kept, labeller.strata_of(kept, once_wrong))
    return _without_suspects(sample, labeller, inputs)


def _sizes(strata: list[Stratum]) -> list[int]:
    typed = sum(stratum.basis == "label" for stratum in strata)
    sizes = {"presumed": PRESUMED_ROWS, "signature": STRATUM_ROWS, "label": TYPED_ROWS // max(typed, 30)}
    return [sizes[stratum.basis] for stratum in strata]


def _identities(flows: Flows) -> NDArray[np.uint64]:
    return combine(flows["flow_id"], flows["start"].astype(np.uint64))


def _still_labelled(earlier: Dataset | None, labeller: Labeller) -> tuple[Examples, Mask]:
    """The examples in the order of their identities, and which of them were corrective."""
    if not earlier:
        return joined([]), np.zeros(0, bool)
    kept = earlier.examples.take(labeller.is_typed(earlier.examples.flows))
    kept = kept.at(np.argsort(_identities(kept.flows)))
    return kept, np.array([stratum.corrective for stratum in earlier.summary.strata])[kept.strata]


def _without_suspects(sample: Sample, labeller: Labeller, inputs: str) -> Dataset:
    """This comes last, because an attack's first flows pass before anything is known of it."""
    examples, seen = sample.examples(), sample.seen.tolist()
    presumed = examples.strata == PRESUMED
    suspect = presumed & labeller.suspects.involve(examples.flows)
    estimate = round(seen[PRESUMED] * suspect.sum() / max(presumed.sum(), 1))
    seen[PRESUMED] -= estimate
    left_out = dict(labeller.left_out + Counter({NEARBY: estimate}))
    idle = sorted({stratum.line for stratum in labeller.strata} - labeller.lines_used - {0})
    return Dataset(examples.take(~suspect), Summary(labeller.strata, seen, left_out, idle, inputs))
