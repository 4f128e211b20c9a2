"""Scoring models on test rows, and the models that a federation is compared with."""

from fedids.sidecar.model.classes import NORMAL
from fedids.training.data.rows import Labels, Rows
from fedids.training.learning.choices import AttackKind
from fedids.training.learning.local import Plan, Site, train
from fedids.training.learning.network import Architecture, Weights, scaled_inputs, stacked_logits
from fedids.training.learning.scores import Scores, score
from fedids.training.learning.state import State
from fedids.training.simulation.attacks import BACKDOORS, triggered


class Evaluator:
    def __init__(self, architecture: Architecture, test: Rows) -> None:
        self._architecture, self._test = architecture, test
        self._inputs = scaled_inputs(architecture, test)

    def verdicts(self, weights: Weights) -> Labels:
        logits = stacked_logits(self._architecture, weights[None], self._inputs)[0]
        likeliest: Labels = self._architecture.labels[logits.numpy().argmax(1)]
        return likeliest

    def scores(self, weights: Weights) -> Scores:
        return score(self._test.labels, self.verdicts(weights))

    def attack_success(self, weights: Weights, kind: AttackKind) -> float:
        """The share of attack rows that pass as ordinary; for a backdoor, with its trigger set."""
        attacks = self._test[self._test.labels != NORMAL]
        if not len(attacks):
            return 0.0
        evaluator = Evaluator(self._architecture, triggered(attacks) if kind in BACKDOORS else attacks)
        return 1 - evaluator.scores(weights).attack_recall


def train_alone(start: State, site: Site, reference_set: Site) -> Weights:
    """The model that this site makes with the same start, recipe and rounds, and no other site."""
    settings, weights = start.settings, start.weights
    for step in range(settings.rounds):
        plan = Plan(settings.architecture, settings.recipe, settings.seed, step, weights, (site.name,), step)
        weights = weights + train(plan, [site], reference_set)[site.name].delta
    return weights
