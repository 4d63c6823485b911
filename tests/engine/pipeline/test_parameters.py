from datetime import datetime

import pytest

from endcap.errors import InputError
from endcap.events.event import MAX_ID
from endcap.events.request_ids import Assignment, new_request_id, origin_of
from endcap.pipeline.parameters import NextItem, Recommend, Scenario, Similar, read_scenarios
from endcap.pipeline.request import Options, Query

SCENARIOS = read_scenarios(
    {
        "home": {"k": 4, "filter": "price < 20", "exclude": ["a"], "diversity": 0.3, "seen": "allow"},
        "other": {"k": 7, "pin": ["price < 1 => 2"]},
    }
)


def test_a_request_wins_over_its_scenario_but_filters_and_exclusions_add_up():
    parameters = Recommend.from_keywords(
        scenario="home", k=2, filter="price > 1", exclude="b", fields="x, y", model=None
    )
    before = parameters.model_copy(deep=True)
    options = Options(filters=("price < 20", "price > 1"), seen="allow", diversity=0.3, fields=("x", "y"))
    for _ in range(2):
        assert parameters.to_query(SCENARIOS, user_id="u") == Query(options, 2, "u", exclude=("a", "b"))
    assert parameters == before


def test_an_arm_comes_between_the_request_and_the_scenario_and_may_name_another():
    parameters = Recommend(scenario="home", diversity=0.1)
    query = parameters.to_query(SCENARIOS, arm=Scenario(k=5, diversity=0.9))
    assert (query.k, query.options.diversity, query.exclude) == (5, 0.1, ("a",))
    query = parameters.to_query(SCENARIOS, arm=Scenario.model_construct(scenario="other"))
    assert (query.k, query.options.pins, query.exclude) == (7, (("price < 1", 2),), ())


def test_a_route_takes_only_those_of_a_scenarios_parameters_that_it_has():
    query = Similar(scenario="home").to_query(SCENARIOS, pivot="p")
    assert query == Query(
        Options("similar", filters=("price < 20",), diversity=0.3), 4, item_ids=("p",), exclude=("a",)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recommend.from_keywords(kk=3), "kk: Unknown parameter"),
        (lambda: NextItem().to_query({}), "Give a session_id"),
        (lambda: read_scenarios({"x": {"dated": [{"starts": "2027-02-02", "ends": "2027-02-01"}]}}), "ends before"),
        (lambda: read_scenarios({"x": {"boost": ["price < => 2"]}}), "scenarios.x: The filter ends too soon"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("now", "holds"),
    [
        ("2027-11-19T22:59Z", False),
        ("2027-11-19T23:00Z", True),
        ("2027-11-30T23:59Z", True),
        ("2027-12-01T00:00Z", False),
    ],
)
def test_a_dated_rule_holds_from_its_start_through_its_last_day(now, holds):
    sale = {"starts": "2027-11-20T00:00+01:00", "ends": "2027-11-30", "filter": "price < 9"}
    saved = Scenario.model_validate({"filter": "price > 1", "dated": [sale]}).model_dump_json(exclude_unset=True)
    scenarios = {"home": Scenario.model_validate_json(saved, strict=True)}
    query = Recommend(scenario="home").to_query(scenarios, now=datetime.fromisoformat(now).timestamp())
    assert set(query.options.filters) == ({"price > 1", "price < 9"} if holds else {"price > 1"})


@pytest.mark.parametrize("shelf", ["home", "a.b~c", "étagère/1 %"])
def test_a_request_id_says_its_shelf_and_arm(shelf):
    assignment = Assignment("e" * 64, "a" * 64, "0" * 16)
    assert origin_of(new_request_id(shelf)) == (shelf, None)
    assert origin_of(new_request_id(shelf, assignment)) == (shelf, assignment)
    assert len(new_request_id(shelf * 100, assignment)) <= MAX_ID
    assert origin_of("test.arm.0123.ffff") == (None, ("test", "arm", "0123"))  # as format 1 made them
