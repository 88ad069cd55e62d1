"""Train many networks together, each with its own size and settings, and stop each early."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from ctlung._checks import require_choice, require_range
from ctlung.learning.base import Examples
from ctlung.learning.networks.rules import RULES, RuleName
from ctlung.learning.networks.wiring import Activation, Layout, SquaredError, Wiring
from ctlung.learning.steps import Network

# Beyond this many weights and unit values, a batch no longer fits the processor's cache.
_CELLS_AT_ONCE = 2**17


class Candidate(NamedTuple):
    hidden: tuple[int, ...]
    step_size: float = 0.1
    momentum: float = 0.7


class Trained(NamedTuple):
    """The network at its best epoch, and the validation error at the start and after each epoch."""

    candidate: Candidate
    network: Network
    curve: np.ndarray
    epoch_ms_per_row: float

    @property
    def error(self) -> float:
        return float(self.curve.min())


@dataclass(frozen=True)
class Trainer:
    """Training stops after ``patience`` epochs in which the validation error fell by no more than ``tol``."""

    wiring: Wiring
    activation: Activation
    rule: RuleName
    max_epochs: int
    patience: int
    tol: float
    training: Examples
    validation: Examples
    seed: int

    def __post_init__(self) -> None:
        require_choice("wiring", self.wiring, get_args(Wiring))
        require_choice("activation", self.activation, get_args(Activation))
        require_choice("rule", self.rule, RULES)
        require_range("max_epochs", self.max_epochs, 1)
        require_range("patience", self.patience, 1)

    def train(self, candidates: Sequence[Candidate]) -> list[Trained]:
        """A candidate's result does not depend, beyond rounding, on which others train beside it."""
        order = sorted(range(len(candidates)), key=lambda index: candidates[index].hidden)
        cells = sum(
            self._layout(each.hidden).size + sum(each.hidden) * len(self.training.rows) for each in candidates
        )
        results: dict[int, Trained] = {}
        for batch in np.array_split(order, min(len(order), 1 + cells // _CELLS_AT_ONCE)):
            # A step size that is too large overflows; such a network just stops improving.
            with np.errstate(all="ignore"):
                results.update(
                    zip(batch, self._train_batch([candidates[index] for index in batch]), strict=True)
                )
        return [results[index] for index in range(len(candidates))]

    def _layout(self, hidden: tuple[int, ...]) -> Layout:
        return Layout(self.training.rows.shape[1], hidden, self.training.classes, self.wiring)

    def _train_batch(self, candidates: list[Candidate]) -> list[Trained]:
        # Smaller networks are padded with zero weights, whose gradients stay zero.
        layouts = [self._layout(candidate.hidden) for candidate in candidates]
        widest = self._layout(tuple(np.max([layout.hidden for layout in layouts], axis=0).tolist()))
        places = [layout.places_in(widest) for layout in layouts]
        weights = np.zeros((len(layouts), widest.size), np.float32)
        for row, layout, place in zip(weights, layouts, places, strict=True):
            row[place] = layout.random_weights(np.random.default_rng(self.seed))
        state = {
            "step_size": np.array([[candidate.step_size] for candidate in candidates], np.float32),
            "momentum": np.array([[candidate.momentum] for candidate in candidates], np.float32),
        }
        start = time.perf_counter()
        best, curves = self._run(widest, weights, state)
        exemplars = sum(len(curve) - 1 for curve in curves) * len(self.training.rows)
        ms_each = 1000 * (time.perf_counter() - start) / exemplars
        networks = [
            Network(self.wiring, self.activation, layout.hidden, layout.outputs, row[place].astype(float))
            for layout, row, place in zip(layouts, best, places, strict=True)
        ]
        return [Trained(*parts, ms_each) for parts in zip(candidates, networks, curves, strict=True)]

    def _run(
        self, layout: Layout, weights: np.ndarray, state: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        training, validation = (
            SquaredError.on(layout, self.activation, part.rows, part.targets, part.weights)
            for part in (self.training, self.validation)
        )
        advance = RULES[self.rule].epoch
        best, lowest = weights.copy(), validation(weights).tolist()
        curves = [[error] for error in lowest]
        to_beat, last_gain = [error - self.tol for error in lowest], [0] * len(weights)
        active = list(range(len(weights)))
        for epoch in range(1, self.max_epochs + 1):
            advance(weights, state, training)
            going = []
            for row, (index, error) in enumerate(zip(active, validation(weights).tolist(), strict=True)):
                curves[index].append(error)
                if error < lowest[index]:
                    best[index], lowest[index] = weights[row], error
                if error < to_beat[index]:
                    to_beat[index], last_gain[index] = error - self.tol, epoch
                if epoch - last_gain[index] < self.patience:
                    going.append(row)
            if not going:
                break
            if len(going) < len(active):
                active, weights = [active[row] for row in going], weights[going]
                state = {name: values[going] for name, values in state.items()}
        return best, [np.nan_to_num(curve, nan=np.inf) for curve in curves]
