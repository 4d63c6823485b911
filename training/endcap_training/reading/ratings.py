"""Ratings: their scale, the mistyped ones, and counts that stand in a rating's column."""

import math

import numpy as np

from endcap_training.reading.categorical import Categorical
from endcap_training.reading.numbers import read_numbers
from endcap_training.reading.rows import Rows, counted

POSITIVE_SHARE = 0.7  # of the top rating, rounded up: 4 of 5, and 7 of 10
USUAL_SCALES = (5, 10, 20, 100)
# Ratings above a scale are mistakes if they are very rare, or if they are few and all far above it.
MAX_STRAY_SHARE = 0.01
MAX_FAR_SHARE = 0.1
# People rate high, while most counts are small.
MAX_MEDIAN_OF_COUNTS = 0.3  # as a share of the top value


def read_ratings(rows: Rows, event_type: Categorical) -> Categorical:
    if "rating" in rows or "event_value" not in rows or "rating" not in event_type.values:
        rating = read_numbers(rows, "rating")
    else:
        # Amazon Personalize has one column for every type's value: a rating, a price or the share watched.
        rating = read_numbers(rows, "event_value").only(event_type.equals("rating"))
    if not rating.values:
        return rating
    given = rating.take(rows.kept)
    scale = _scale_with_outliers(given)
    threshold = rows.options.liked_from
    if _are_counts(given, scale):
        if threshold is None:
            return _read_as_counts(rows, rating)
    elif scale and (threshold is None or threshold <= scale):
        example = f"{given.values[-1]:g}"
        rows.reject(rating.where(lambda value: value > scale), f"rating is off the scale of {scale}, like {example}")
    return _without_unrated(rows, rating)


def find_min_positive_rating(rating: Categorical) -> float | None:
    """The lowest rating that shows interest, on the scale that the data uses."""
    if not rating.values:
        return None
    # A few mistyped ratings mustn't stretch the scale.
    totals = np.cumsum(_frequencies(rating))
    top = rating.values[np.searchsorted(totals, 0.999 * totals[-1])]
    threshold = round(POSITIVE_SHARE * top, 9)
    if top > 1 or all(value.is_integer() for value in rating.values):
        threshold = math.ceil(threshold)
    return float(min(threshold, top))


def _frequencies(rating: Categorical) -> np.ndarray:
    return np.bincount(rating.codes + 1, minlength=len(rating.values) + 1)[1:]


def _scale_with_outliers(rating: Categorical) -> int | None:
    """The usual scale that holds all the ratings but a few mistakes. None if there are no such mistakes."""
    values = np.array(rating.values)
    frequencies = _frequencies(rating)
    total = frequencies.sum()
    for scale in USUAL_SCALES:
        above = frequencies[values > scale].sum()
        if not above:
            break
        is_far = values[values > scale][0] > 2 * scale
        is_few = above <= MAX_FAR_SHARE * total or (above == 1 and total >= 5)
        if above <= MAX_STRAY_SHARE * total or (is_far and is_few):
            return scale
    return None


def _are_counts(rating: Categorical, scale: int | None) -> bool:
    values = np.array(rating.values)
    if not len(values) or values[0] < 0 or values[-1] <= USUAL_SCALES[0]:
        return False
    totals = np.cumsum(_frequencies(rating) * (values > 0))
    median = values[np.searchsorted(totals, totals[-1] / 2, side="right")]
    top = max(values[values <= (scale or math.inf)].max(initial=0), USUAL_SCALES[0])
    return bool(median <= MAX_MEDIAN_OF_COUNTS * top)


def _read_as_counts(rows: Rows, rating: Categorical) -> Categorical:
    rows.pass_over(rating.equals(0), "its count is 0")
    rows.notes.append(
        f"{rows.columns.get('rating', 'rating')} looks like counts, not ratings: most are small, and they go up to "
        f"{rating.values[-1]:g}. So every row counts as liked. If they are ratings, add --liked-from RATING."
    )
    return rating.only(np.zeros(len(rows), bool))


def _without_unrated(rows: Rows, rating: Categorical) -> Categorical:
    """On a scale that runs from 0 to more than 2, a 0 usually means that there is no rating."""
    given = rating.take(rows.kept).values if 0 in rating.values else []
    if 0 not in given:
        return rating
    is_unrated = rows.options.zero_is_unrated
    if is_unrated is None:
        is_unrated = given[0] == 0 and given[-1] > 2
    if not is_unrated:
        return rating
    zero = rating.equals(0)
    rows.notes.append(
        f"A rating of 0, in {counted((zero & rows.kept).sum(), 'row')}, was read as no rating. "
        "If it is the lowest rating, use --zero-is-a-rating."
    )
    return rating.only(~zero)
