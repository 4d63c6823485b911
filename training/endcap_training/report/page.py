"""A release's `report.html`: one file, with no script, and no user's id."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from endcap.arrays import Bools, Ints
from endcap.manifest import REPORT, Manifest
from endcap.pipeline.request import TaskName
from endcap_training.data.dataset import Dataset
from endcap_training.report.text import BASELINES, PATHS, verdict
from endcap_training.validation.metrics import Estimate, average_popularity, coverage
from endcap_training.validation.model_selection import ModelSelection

SAMPLES, SHOWN = 3, 6

Curve = Sequence[Mapping[str, float]]


def write_report(
    folder: Path,
    manifest: Manifest,
    dataset: Dataset,
    counts: Ints,
    selections: Mapping[TaskName, ModelSelection],
    curves: Mapping[str, Curve],
) -> None:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template(REPORT).render(
        manifest=manifest,
        verdict=list(verdict(manifest)),
        baselines=BASELINES,
        routes={
            " and ".join(PATHS[other] for other in selections if selections[other] is each): _route(
                each, dataset, counts
            )
            for task, each in selections.items()
            if task == each.questions.task
        },
        curves={
            name: points
            for name, curve in curves.items()
            if len(points := [(p["epoch"], p["score"]) for p in curve if "score" in p]) > 1
        },
    )
    (folder / REPORT).write_text(page, "utf-8")


def _route(selection: ModelSelection, dataset: Dataset, counts: Ints) -> dict[str, Any]:
    questions = selection.questions
    names = sorted(selection.lists, key=selection.score, reverse=True)
    real = ~questions.is_simulated_session
    middle = int(np.median(questions.lengths[real]))
    lists = {name: selection.lists[name][real] for name in names}
    people = {
        f"Light users, up to {middle:,} events": questions.lengths <= middle,
        "Heavy users": questions.lengths > middle,
    }
    answers = {"Items new to the user": ~questions.repeats, "Items that they had before": questions.repeats}
    charts = {
        "All held-out events: NDCG@10": {name: Estimate.of(selection.by_person(name)) for name in names},
        **{
            f"{title}: NDCG@10": {name: Estimate.of(selection.by_person(name, among)) for name in names}
            for title, among in people.items()
            if (among & real).any()
        },
        **{
            f"{title}: share found": {name: _found(selection, name, among) for name in names}
            for title, among in answers.items()
            if (among & real[questions.rows]).any()
        },
        "Share of the catalogue shown": {name: coverage(lists[name], len(counts)) for name in names},
        "Popularity: people who liked the average item shown": {
            name: average_popularity(lists[name], counts) for name in names
        },
    }
    return {
        "winner": selection.winner,
        "people": len(selection.by_person(names[0])),
        "charts": charts,
        "samples": _samples(selection, dataset),
    }


def _found(selection: ModelSelection, name: str, among: Bools) -> Estimate:
    """The share of these wanted items that were in the top ten."""
    questions = selection.questions
    among = among & ~questions.is_simulated_session[questions.rows]
    return Estimate(
        float((selection.lists[name][questions.rows[among]] == questions.items[among, None]).any(axis=1).mean())
    )


def _samples(selection: ModelSelection, dataset: Dataset) -> list[dict[str, list[tuple[str, bool]]]]:
    """Drawn by lot, not for how well they came out. Each entry is a title, and whether the person went on to it."""
    questions, titles = selection.questions, dataset.attributes.get("title")
    samples = []
    for row in np.random.default_rng(0).permutation(np.flatnonzero(~questions.is_simulated_session))[:SAMPLES]:
        wanted = questions.items[questions.rows == row]
        columns = {
            "Their latest items": questions.latest(row),
            **{name: selection.lists[name][row] for name in (selection.winner, "popular")},
        }
        samples.append(
            {
                heading: [
                    (str((titles and titles[item]) or dataset.item_ids[item]), number > 0 and item in wanted)
                    for item in items[items >= 0][:SHOWN]
                ]
                for number, (heading, items) in enumerate(columns.items())
            }
        )
    return samples
