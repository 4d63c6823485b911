"""Which events the models learn from, and which are held out to validate them and to fit the rankers."""

import numpy as np

from endcap.arrays import Bools
from endcap.manifest import Seen
from endcap.pipeline.request import TaskName
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import Sequences, run_starts, sequences_of, usual_seen
from endcap_training.validation.queries import EvalQueries

TRAINED_TASKS: tuple[TaskName, ...] = ("recommend", "next_item")
MAX_QUERIES = 16_000  # a route; more made the ranker no better
HELD_OUT_EVENTS, LEAST_SHARE, MAX_SHARE = 40_000, 0.03, 0.2
MIN_RETURNING = 100  # people, on both sides of the moment at which a log is cut
MIN_STEPS = 50  # with fewer, a score is noise
MAX_STEPS_EACH = {True: 10, False: 100}  # where the steps have an order, and where they don't


class Split:
    """It has no questions if the log is too small to hold any events out."""

    def __init__(self, dataset: Dataset, seed: int, seen: Seen | None = None, most: int = MAX_QUERIES) -> None:
        self.dataset, self.seed = dataset, seed
        self.sequences = sequences = sequences_of(dataset, seed)
        self.seen = seen or usual_seen(sequences)
        held = hold_out(sequences, dataset.ordering, seed)
        self.train = sequences[~held]
        self.questions: dict[TaskName, EvalQueries] = {}
        if held.any():
            # Without an order there is no next step, and one set of questions serves both routes.
            routes = TRAINED_TASKS if sequences.ordered else TRAINED_TASKS[:1]
            asked = [EvalQueries(dataset, sequences, held, task, self.seen, most, seed) for task in routes]
            if not any(each.is_simulated_session.all() for each in asked):
                self.questions = {"recommend": asked[0], "next_item": asked[-1]}


def hold_out(sequences: Sequences, order: str, seed: int) -> Bools:
    """The rows to validate on, which are whole steps and their actors' last. None, if the log is too small."""
    if sequences.ordered and order == "timestamp" and (latest := _after_one_moment(sequences)).any():
        return latest
    return _ends_of_histories(sequences, seed)


def _after_one_moment(sequences: Sequences) -> Bools:
    """The end of the log, so that no model knows what will be in season. None, if that would show too little."""
    events, positive = sequences.events, sequences.positive
    times, none = events.time[run_starts(sequences.basket)][sequences.basket], np.zeros(len(events), bool)
    if not positive.any():
        return none
    share = np.clip(HELD_OUT_EVENTS / positive.sum(), LEAST_SHARE, MAX_SHARE)
    held: Bools = times > np.quantile(times[positive], 1 - share, method="lower")
    before, after = (np.bincount(events.actor, positive & side) > 0 for side in (~held, held))
    steps = positive & run_starts(sequences.basket)
    # A log of visits has no one who comes back, but its later visits can be asked about partway through.
    visits = np.bincount(events.actor, steps)[after & ~before] >= 2
    returning = (before & after).sum() + visits.sum() / 5
    shows_what_follows = np.bincount(events.actor, steps & ~held).max() >= 2
    return held if returning >= MIN_RETURNING and shows_what_follows else none


def _ends_of_histories(sequences: Sequences, seed: int) -> Bools:
    """The last fifth of the steps of a sample of actors. With an order, half keep theirs to show how histories end."""
    events, ordered = sequences.events, sequences.ordered
    firsts = np.flatnonzero(sequences.positive)
    firsts = firsts[run_starts(sequences.basket[firsts])]
    steps = np.bincount(events.actor[firsts])
    wanted = np.clip(steps // 5, 1, MAX_STEPS_EACH[ordered])
    eligible = np.flatnonzero(steps >= 2)
    sample = np.random.default_rng(seed).permutation(eligible)[: len(eligible) // (2 if ordered else 1)]
    sample = sample[np.cumsum(wanted[sample]) <= (MAX_QUERIES if ordered else HELD_OUT_EVENTS)]
    if wanted[sample].sum() < MIN_STEPS:
        return np.zeros(len(events), bool)
    cut = np.full(events.actor.max() + 1, len(events))
    cut[sample] = sequences.basket[firsts[np.cumsum(steps)[sample] - wanted[sample]]]
    return sequences.basket >= cut[events.actor]
