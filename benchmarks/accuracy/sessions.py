"""Scores /next-item for guests, as the papers on session-based recommendation do.

FOLDER holds train.csv and test.csv, plain or gzipped, with the columns session_id, item_id and position. SR-GNN's
splits of Diginetica and of Yoochoose 1/64 are the usual ones. Endcap trains with its default settings. Each click of a
test session after its first is then predicted from those before it, and the items already clicked may come back.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd

import endcap
from benchmarks.accuracy.shop import DIR_HELP, read_table, scores, trained
from endcap_training.validation.metrics import Estimate

K = 20


def report(train: pd.DataFrame, test: pd.DataFrame, keep_in: Path | None) -> str:
    lists, targets = [], []
    started = time.monotonic()
    with trained(train, None, keep_in) as recommender:
        seconds = time.monotonic() - started
        for _, session in test.sort_values("position").groupby("session_id"):
            clicks = session["item_id"].tolist()
            for step in range(1, len(clicks)):
                lists.append(recommender.next_item(item_id=clicks[:step], k=K, seen="allow").item_ids)
                targets.append([clicks[step]])
    metrics = scores(lists, targets, K)
    hit_rate, mrr = Estimate.of(metrics["hit_rate"]), Estimate.of(metrics["mrr"])
    return (
        f"{len(lists):,} clicks: hit rate@{K} {hit_rate.mean:.4f} ± {hit_rate.margin:.4f}, "
        f"MRR@{K} {mrr.mean:.4f} ± {mrr.margin:.4f}; trained and loaded in {seconds:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--dir", type=Path, help=DIR_HELP)
    given = parser.parse_args()
    print(report(read_table(given.folder, "train"), read_table(given.folder, "test"), given.dir))


if __name__ == "__main__":
    try:
        main()
    except endcap.EndcapError as error:
        sys.exit(f"Error: {error}")
