"""What a list reads of a release's events."""

import shop
from endcap.histories import LiveHistory
from endcap.pipeline.request import Query
from endcap.release import interactions
from endcap.release.release import Release
from endcap.release.repository import LocalRepository


def test_a_list_reads_only_a_users_newest_trained_events(shop_release, monkeypatch):
    monkeypatch.setattr(interactions, "MAX_SERVED_EVENTS", shop.WALK)
    repository = LocalRepository(shop_release)
    release = Release(repository.folder(repository.current()))
    histories = release.trained.histories([Query(user_id="coffee3")], [LiveHistory()])
    assert list(map(release.catalogue.id_of, histories.events["item"].tolist())) == shop.walk("coffee", 3)
