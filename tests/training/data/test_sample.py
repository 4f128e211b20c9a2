import numpy as np

from fedids.sidecar.eve.flows import FLOW
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor
from fedids.sidecar.features.schema import VECTOR
from fedids.training.data.sample import Examples, Sample, sample_rows
from support import records


def test_a_rare_stratum_is_kept_whole_and_a_common_one_is_sampled_evenly():
    sample = Sample([2000, 2000])
    for first in range(0, 100_000, 5000):
        flows = np.zeros(5000, FLOW)
        flows["start"] = np.arange(first, first + 5000)
        vector, context = (np.zeros((5000, len(names)), np.float32) for names in (VECTOR, CONTEXT))
        vector[:, 0] = flows["start"]
        sample.add(
            Examples(flows, vector, context), np.where(flows["start"] % 1000 == 7, 1, flows["start"] % 2 * -1)
        )
    examples = sample.examples()
    assert sample.seen.tolist() == [50_000, 100]
    assert np.bincount(examples.strata).tolist() == [2000, 100]
    assert (examples.vector[:, 0] == examples.flows["start"]).all()
    quarters = np.bincount(examples.flows["start"][examples.strata == 0] // 25_000)
    assert quarters.min() > 430


def test_flows_that_are_not_sampled_still_count_in_the_windows():
    flows = records.columns(records.scan(ports=50))
    flows["label"] = [-1] * 49 + [15]
    rows = sample_rows([flows], per_class=10)
    assert rows.labels.tolist() == [15]
    assert (rows.context == Extractor().extract(flows).context[-1:]).all()
