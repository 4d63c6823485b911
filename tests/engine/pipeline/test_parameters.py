import pytest

from endcap.errors import InputError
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
        (lambda: read_scenarios({"x": {"boost": ["price < => 2"]}}), "scenarios.x: The filter ends too soon"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
