"""Trains EX3's three networks."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from endcap.arrays import Bools, Floats, Ints
from endcap.errors import InputError
from endcap.item_sets.values import characters
from endcap_models.ex3.config import EX3Config
from endcap_models.ex3.expect import Expect, ValueEncoder
from endcap_models.ex3.extract import encoder, extract_loss
from endcap_models.ex3.relevance import Relevance
from endcap_training.item_sets.attributes import Table
from endcap_training.item_sets.pairs import Pairs

MIN_STEPS, MAX_STEPS = 100, 500  # the networks are small and see no ids, so more data needs no more steps
STEPS_ANYWAY = 20  # however short the budget
PIVOTS, SET_SIZE = 128, 5  # of Extract's batches
CONTRASTS, PAIRS = 256, 4096  # pairs a batch, for Expect and for relevance
PAIRS_AN_ITEM = 8  # in one of Expect's epochs; a small catalogue has many pairs, but little more to teach


@dataclass
class Learner:
    config: EX3Config
    random: np.random.Generator
    deadline: float  # on the clock of `time.monotonic`; each network may take a third of the time that is left

    def extract(self, inputs: Floats, substitutes: Pairs) -> Floats:
        """[items, width] from their features."""
        features, counts = torch.tensor(inputs), np.diff(substitutes.indptr)
        network, linked = encoder(inputs.shape[1], self.config.embedding_size), np.flatnonzero(counts)

        def loss(batch: Ints) -> Tensor:
            pivots, shape = linked[batch, None], (len(batch), SET_SIZE)
            near = substitutes.indices[substitutes.indptr[pivots] + self.random.integers(counts[pivots], size=shape)]
            items, places = np.unique_inverse(np.hstack((pivots, near)))
            vectors = F.embedding(torch.tensor(places), network(features[items]))
            # The next pivot's substitutes serve as the random items, which halves the work.
            return extract_loss(vectors[:, 0], vectors[:, 1:], vectors[:, 1:].roll(1, 0))

        self._minimise(network, loss, len(linked), PIVOTS)
        with torch.no_grad():
            return np.asarray(network(features))

    def relevance(self, features: Floats, labels: Bools) -> Callable[[Floats], Floats]:
        """A function from features to the chance of being substitutes."""
        inputs, targets = torch.tensor(features), torch.tensor(labels).float()
        network = Relevance(inputs)

        def loss(batch: Ints) -> Tensor:
            return F.binary_cross_entropy_with_logits(network(inputs[batch]), targets[batch])

        self._minimise(network, loss, len(labels), PAIRS)
        return lambda features: np.asarray(network(torch.from_numpy(features)).sigmoid())

    def expect(self, table: Table, vectors: Floats, pairs: Ints, labels: Bools) -> tuple[ValueEncoder, Expect]:
        """`pairs` are [n, 2] pivots and candidates."""
        width, letters = self.config.embedding_size, torch.tensor(characters(table.spellings))
        frequency = torch.tensor((table.readings["key"] != 0).mean(axis=0), dtype=torch.float32)
        features = table.contrast(*pairs[:0].T).features().shape[-1]
        values, network = ValueEncoder(width), Expect(frequency, features, width)

        def loss(batch: Ints) -> Tensor:
            spellings, places = np.unique_inverse(table.spelt[pairs[batch]])
            codes = F.embedding(torch.tensor(places), values(letters[spellings]))
            contrast = table.contrast(*pairs[batch].T)
            facts = map(torch.tensor, (contrast.features(), contrast.present, labels[batch].astype(np.float32)))
            return network.loss(torch.tensor(vectors[pairs[batch]]), codes, *facts)

        epoch = min(len(labels), PAIRS_AN_ITEM * len(vectors))
        self._minimise(nn.ModuleList([values, network]), loss, len(labels), CONTRASTS, epoch)
        return values, network

    def _minimise(
        self, network: nn.Module, loss_of: Callable[[Ints], Tensor], examples: int, batch: int, epoch: int = 0
    ) -> None:
        """Adam on random batches, at a rate that falls to 0 as the steps or the time run out.

        An epoch is all the examples, unless `epoch` says how many.
        """
        steps = min(max(self.config.epochs * (epoch or examples) // batch, MIN_STEPS), MAX_STEPS) if examples else 0
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        start = time.monotonic()
        seconds = max((self.deadline - start) / 3, 1e-9)
        for step in range(steps):
            done = max(step / steps, min((time.monotonic() - start) / seconds, step / STEPS_ANYWAY))
            if done >= 1:
                break
            optimizer.param_groups[0]["lr"] = self.config.learning_rate * min(1, 2 - 2 * done, (step + 1) / 10)
            optimizer.zero_grad()
            loss = loss_of(self.random.integers(examples, size=batch))
            if not math.isfinite(loss.item()):
                raise InputError(f"ex3's loss became {loss.item()} at step {step}. Lower its learning_rate.")
            loss.backward()
            optimizer.step()
        network.eval().requires_grad_(False)
