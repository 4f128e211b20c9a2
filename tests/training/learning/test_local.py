import msgspec
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.sidecar.model.session import BUNDLED
from fedids.training.learning.local import Plan, Recipe, Site, reference_update, sampling_weights, train
from fedids.training.learning.network import Architecture, initial_weights, scaled_inputs
from fedids.training.learning.onnx_file import read_model
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import Settings, pack, unpack

ARCHITECTURE = Architecture()


def plan_for(recipe, seed=0, step=0):
    return Plan(ARCHITECTURE, recipe, seed, step, initial_weights(ARCHITECTURE, 0), (), step)


def test_boosts_go_to_their_classes_where_a_site_lacks_others():
    names = ["normal"] * 100 + ["smurf"] * 25 + ["rootkit"] * 4 + ["spy"]
    labels = np.array([CLASS_INDEX[name] for name in names])
    recipe = Recipe(balance=0.5, boosts={"u2r": 3.0, "r2l": 5.0, "spy": 7.0})
    drawn = np.bincount(labels, sampling_weights(labels, recipe))
    assert_allclose([drawn[CLASS_INDEX[name]] for name in dict.fromkeys(names)], [10, 5, 2 * 3, 7])


def test_a_row_with_no_chance_is_never_drawn():
    site = Site.prepare(
        "a", reference_set_for(Settings())[:4], ARCHITECTURE, Recipe(), np.array([0, 3.0, 1, 0])
    )
    drawn = np.bincount(site.draw(np.random.default_rng(0), 100, 100).ravel(), minlength=4)
    assert drawn[0] == drawn[3] == 0
    assert drawn[1] / drawn[2] == pytest.approx(3, rel=0.1)


def test_scaling_does_not_depend_on_a_sites_other_rows():
    rows = reference_set_for(Settings())
    assert_allclose(scaled_inputs(ARCHITECTURE, rows[:3]), scaled_inputs(ARCHITECTURE, rows)[:3], rtol=1e-6)


def test_a_site_trains_alike_alone_and_in_a_stack_and_only_the_seed_changes_it():
    rows, recipe = reference_set_for(Settings()), Recipe()
    sites = [Site.prepare(f"site-{n}", rows[n::10], ARCHITECTURE, recipe) for n in range(10)]
    reference_set = Site.reference_set(rows, ARCHITECTURE, recipe)
    together = train(plan_for(recipe), sites, reference_set)
    for site in sites[3], sites[9]:
        alone = train(unpack(pack(plan_for(recipe)), Plan), [site], reference_set)[site.name]
        assert np.array_equal(alone.delta, together[site.name].delta)
    other = train(plan_for(recipe, seed=1), sites, reference_set)
    assert not np.allclose(other["site-3"].delta, together["site-3"].delta, atol=1e-3)


def test_the_step_equals_plain_pytorch():
    rows = reference_set_for(Settings())
    row = rows[rows.labels != NORMAL][:1]
    recipe = Recipe(steps=5, batch=2, dropout=0, rate=0.01, half_life=4, weight_decay=0.1)
    plan = plan_for(recipe, step=4)
    weights = torch.tensor(plan.weights, requires_grad=True)
    optimiser = torch.optim.AdamW([weights], 0.005, eps=1e-4, weight_decay=0.1)
    for _ in range(5):
        values, rest = torch.tensor(scaled_inputs(ARCHITECTURE, row)), weights
        for layer, (inputs, outputs) in enumerate(ARCHITECTURE.shapes):
            matrix, bias, rest = rest.tensor_split([inputs * outputs, (inputs + 1) * outputs])
            values = (values.relu() if layer else values) @ matrix.view(inputs, outputs) + bias
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(values, torch.tensor(row.labels)).backward()
        optimiser.step()
    update = train(plan, [Site.prepare("a", row, ARCHITECTURE, recipe)])["a"]
    assert_allclose(plan.weights + update.delta, weights.detach().numpy(), atol=1e-5)


def test_distillation_leaves_the_bundled_model_where_it_is():
    bundled = read_model(BUNDLED.read_bytes())

    def moved(distil):
        recipe = Recipe(steps=1, dropout=0, distil=distil)
        reference_set = Site.reference_set(reference_set_for(Settings()), bundled.architecture, recipe)
        return np.linalg.norm(
            reference_update(Plan(bundled.architecture, recipe, 0, 0, bundled.weights, ()), reference_set)
        )

    assert moved(True) < moved(False) / 10


def test_a_plan_cannot_ask_for_endless_work():
    with pytest.raises(msgspec.DecodeError, match="steps"):
        unpack(pack(plan_for(Recipe(steps=10**9))), Plan)
