"""Draws the figures that peers.py saved: `python benchmarks/peers_plot.py build/peers.json docs/peers.svg`."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import pyplot, ticker
from matplotlib.axes import Axes

COLOURS = {"endcap": "#0b6bcb", "peer": "#8b939e"}
RACES = {"lightgcn": ("LightGCN", "RecBole"), "sasrec": ("SASRec", "RecTools")}
STYLE = {
    "svg.hashsalt": "endcap",  # so that the same figures give the same file
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "legend.frameon": False,
}


def draw_race(axes: Axes, race: dict[str, Any], model: str, peer: str) -> None:
    axes.axhline(race["ndcg"], color=COLOURS["peer"], linestyle=":", linewidth=1)
    for side, label in {"endcap": "Endcap", "peer": peer}.items():
        seconds, scores, _ = zip(*race["curves"][side], strict=True)
        reached = f"{race[side]:.3g} s to {peer}'s best" if race[side] else f"below {peer}'s best"
        marked = [seconds.index(race[side])] if race[side] else []
        axes.plot(seconds, scores, "o-", color=COLOURS[side], markevery=marked, label=f"{label}: {reached}")
    axes.set(title=f"Fitting {model} on MovieLens-100K", xscale="log", xlabel="CPU seconds", ylabel="Test NDCG@10")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.legend(loc="lower right")


def draw_rates(axes: Axes, rates: dict[str, dict[str, float]], kind: str, peer: str, unit: str) -> None:
    rows = {name.partition(", ")[2]: sides for name, sides in rates.items() if name.startswith(kind)}
    for side, label, shift in [("endcap", "Endcap", -0.19), ("peer", peer, 0.19)]:
        values = [sides[side] for sides in rows.values()]
        bars = axes.barh([row + shift for row in range(len(rows))], values, 0.34, color=COLOURS[side])
        axes.bar_label(bars, [f"{label}: {round(value, -2):,.0f}" for value in values], padding=4)
    axes.set(title=f"{kind.capitalize()} on MovieLens-1M", xlabel=f"{unit} a CPU-second")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.margins(x=0.45)
    axes.invert_yaxis()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    figures = json.loads(given.json.read_text())
    pyplot.rcParams.update(STYLE)
    figure, ((served, batched), fitted) = pyplot.subplots(2, 2, figsize=(9, 5.4), height_ratios=[2, 3], layout="tight")
    draw_rates(served, figures["rates"], "serving", "FastAPI + implicit", "Requests")
    draw_rates(batched, figures["rates"], "batch", "implicit", "Users")
    for axes, (name, names) in zip(fitted, RACES.items(), strict=True):
        draw_race(axes, figures["fitting"][name], *names)
    figure.savefig(given.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
