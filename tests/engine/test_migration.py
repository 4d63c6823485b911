"""A format 1 manifest in format 2. `tests/formats` checks the lists that such a release gives."""

import json
import tarfile
from pathlib import Path

import pytest

import shop
from endcap.errors import ReleaseError
from endcap.manifest import FORMAT, Manifest, RepeatServing
from endcap.ranker.features import FEATURES
from endcap.release.repository import LocalRepository
from harness import serving

SAMPLE = Path(__file__).parents[1] / "formats/format-1.tar.xz"


@pytest.fixture(scope="module")
def stored():
    with tarfile.open(SAMPLE) as sample:
        member = next(each for each in sample if each.name.endswith("manifest.json"))
        return json.load(sample.extractfile(member))


def migrated(content):
    return Manifest.of("old", lambda: json.dumps(content).encode())


def test_nothing_is_lost_and_the_result_reads_back_the_same(stored):
    manifest = migrated(stored)
    assert (stored["format"], manifest.format) == (1, FORMAT)
    assert manifest.ordering == stored["order"]
    assert manifest.median_weight == stored["usual_strength"]
    assert manifest.fallback_chains == stored["defaults"]
    assert manifest.summary == stored["summary"]
    assert manifest.checksums == stored["checksums"]
    for name, entry in stored["sources"].items():
        assert (manifest.sources[name].settings, manifest.sources[name].scores) == (entry["settings"], entry["scores"])
    assert Manifest.of("again", lambda: manifest.model_dump_json().encode()) == manifest


@pytest.mark.parametrize(("repeats", "timed", "count"), [(False, True, 5), (True, False, 11), (True, True, 13)])
def test_a_ranker_gets_the_features_that_format_1_gave_it(stored, repeats, timed, count):
    ranker = {"sources": ["acf", "repeat"], "proposers": ["acf"], "repeats": repeats, "timed": timed}
    sources = {"auto": {"kind": "ranker", "serving": {"recommend": ranker}}}
    spec = migrated(stored | {"sources": sources}).rankers["recommend"]
    assert (spec.sources, spec.retrievers, len(spec.features)) == (["acf", "repeat"], ["acf"], count)
    assert set(spec.features) <= FEATURES.keys()


def test_buy_again_without_a_clock_decays_by_baskets(stored):
    sources = {"repeat": {"kind": "repeat", "serving": {"timed": False}}}
    serving = migrated(stored | {"sources": sources}).sources["repeat"].serving
    assert serving == RepeatServing(half_life=20, unit="baskets")


@pytest.mark.parametrize("sources", [{"odd": {"kind": "odd", "serving": {}}}, {"acf": {"kind": "neural"}}, []])
def test_a_damaged_manifest_is_refused_by_name(stored, sources):
    with pytest.raises(ReleaseError, match="Release old has no readable manifest"):
        migrated(stored | {"sources": sources})


def test_a_rollback_to_format_1_gives_its_lists_again_and_changes_no_file(tmp_path):
    with tarfile.open(SAMPLE) as sample:
        sample.extractall(tmp_path, filter="data")
    repository = LocalRepository(tmp_path)
    old = repository.current()
    written = (repository.folder(old) / "manifest.json").read_bytes()
    answers = json.loads((tmp_path / "answers.json").read_text())
    new = shop.retrained(tmp_path, None)
    with serving(tmp_path) as client:
        client.await_release(new)
        repository.use(old)
        client.await_release(old)
        assert {call: client.items(call) for call in answers} == answers
    assert (repository.folder(old) / "manifest.json").read_bytes() == written
