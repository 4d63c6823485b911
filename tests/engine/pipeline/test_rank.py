"""The engine against a ranker that is too plain to be wrong."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shop
from endcap.errors import InputError
from endcap.events.changes import Change
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query
from endcap.release.release import Release
from endcap.release.repository import LocalRepository

ITEMS = {row["item_id"]: row | {"tags": row.get("tags", "").split("|")} for row in shop.items()}
SEEN = {}
for row in shop.events():
    SEEN.setdefault(row["user_id"], set()).add(row["item_id"])
BRANDS = [f"brand {number}" for number in range(6)]
ORDERINGS = {"<": operator.lt, ">=": operator.ge, "=": operator.eq}

# A filter is its text, and the same as a function of an item's attributes.
conditions = st.one_of(
    st.builds(
        lambda sign, n: (
            f"price {sign} {n}",
            lambda item: item.get("price") is not None and ORDERINGS[sign](item["price"], n),
        ),
        st.sampled_from(list(ORDERINGS)),
        st.sampled_from([0.5, 3, 20.5, 45]),
    ),
    st.builds(
        lambda a, b: (f"brand IN ('{a}', '{b}')", lambda item: item.get("brand") in (a, b)),
        *[st.sampled_from(BRANDS)] * 2,
    ),
    st.sampled_from(["sale", "small"]).map(
        lambda tag: (f"'{tag}' IN tags", lambda item: tag in (item.get("tags") or ()))
    ),
)
filters = st.recursive(
    conditions,
    lambda inner: st.one_of(
        inner.map(lambda f: (f"NOT ({f[0]})", lambda item: not f[1](item))),
        st.builds(lambda f, g: (f"({f[0]}) AND ({g[0]})", lambda item: f[1](item) and g[1](item)), inner, inner),
        st.builds(lambda f, g: (f"({f[0]}) OR ({g[0]})", lambda item: f[1](item) or g[1](item)), inner, inner),
    ),
    max_leaves=4,
)
item_ids = st.sampled_from([*ITEMS, "new-1", "new-2"]) | st.sampled_from(["hit-0", "new-1", "coffee-20"])
changes = st.one_of(
    st.tuples(item_ids, st.just("available"), st.booleans()),
    st.tuples(item_ids, st.just("price"), st.sampled_from([0.5, 10, 70, None])),
    st.tuples(item_ids, st.just("brand"), st.sampled_from([*BRANDS, None])),
    st.tuples(item_ids, st.just("tags"), st.sampled_from([["sale"], []])),
)
questions = st.tuples(
    st.sampled_from(["coffee1", "music30", "stranger"]), st.sampled_from([1, 10, 500]), st.lists(item_ids, max_size=4)
)


def opened(data_dir):
    return Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).current()))


def ask(release, *queries):
    return [
        [entry["item_id"] for entry in answer.items]
        for answer in rank(release, queries, [LiveHistory()] * len(queries))
    ]


@settings(max_examples=60)
@given(
    st.sampled_from(["lightgcn", "popular"]),
    filters,
    st.lists(
        st.tuples(st.lists(changes, max_size=12), st.lists(questions, min_size=1, max_size=3)), min_size=1, max_size=3
    ),
)
def test_lists_are_the_eligible_items_in_the_models_order(shop_release, model, filter, rounds):
    release, state = opened(shop_release), {item_id: dict(row) for item_id, row in ITEMS.items()}
    everything = Options(model=model, seen="allow")
    scores = {
        user: {
            entry["item_id"]: entry["score"]
            for entry in rank(release, [Query(everything, 500, user)], [LiveHistory()])[0].items
        }
        for _, asked in rounds
        for user, _, _ in asked
    }
    for changed, asked in rounds:
        release.catalogue.apply(Change(*change, stamp=2**62) for change in changed)
        for item_id, field, value in changed:
            state.setdefault(item_id, {})[field] = value
        lists = ask(
            release,
            *(Query(Options(model=model, filters=(filter[0],)), k, user, exclude=out) for user, k, out in asked),
        )
        for (user, k, excluded), shown in zip(asked, lists, strict=True):
            eligible = {item_id for item_id, item in state.items() if item.get("available", True) and filter[1](item)}
            eligible -= {*excluded, *SEEN.get(user, ())}
            assert len(set(shown)) == len(shown) == min(k, len(eligible))
            assert set(shown) <= eligible
            found = [scores[user][item_id] for item_id in shown if item_id in ITEMS]
            wanted = sorted((scores[user][item_id] for item_id in eligible & ITEMS.keys()), reverse=True)
            assert found == pytest.approx(wanted[: len(found)], abs=1e-4)


def test_a_bad_query_leaves_its_batch_alone(shop_release):
    bad = [Query(Options(filters=("colour = 'red'",))), Query(Options(model="nope")), Query(Options(fields=("nope",)))]
    *errors, good = rank(opened(shop_release), [*bad, Query(user_id="coffee1")], [LiveHistory()] * 4)
    assert [type(error) for error in errors] == [InputError] * 3
    assert len(good.items) == 10


def test_candidates_come_in_the_order_of_the_whole_list_whatever_their_batch(shop_release):
    release, users = opened(shop_release), ["coffee1", "music30", "stranger"]
    release.catalogue.apply([Change("new-1", "aisle", "coffee", 2**62)])
    item_ids = [*ITEMS, "new-1"]
    for model in ("auto", *release.sources):
        whole = Options(model=model, seen="allow")
        queries = [
            Query(whole._replace(rerank_only=True), 30, user, candidates=["unheard-of", *item_ids[-1 - n :: -3][:29]])
            for n, user in enumerate(users)
        ]
        together = ask(release, *queries)
        assert together == [ask(release, query)[0] for query in queries]
        for query, listed in zip(queries, together, strict=True):
            assert sorted(listed) == sorted(query.candidates)
            if model != "auto":  # whose scores depend on the other candidates
                (longest,) = ask(release, Query(whole, 500, query.user_id))
                wanted = [item_id for item_id in longest if item_id in query.candidates]
                assert listed[: len(wanted)] == wanted
