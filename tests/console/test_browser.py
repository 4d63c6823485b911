"""The console in Chromium, against real servers."""

import re
import shlex

from playwright.sync_api import expect

import shop
from console.locators import button, give_key, region
from harness import eventually

SCRIPT = "<script>document.body.remove()</script>"


def titles(client, path, **query):
    return [entry["attributes"]["title"] for entry in client.ok("GET", path, fields="title", **query)["items"]]


def test_a_guest_shops_from_the_keyboard_and_leaves_no_trace(page, service):
    sent = []
    page.on("request", lambda request: sent.append(request))
    page.goto("/")
    expect(region(page, "Next for you")).to_contain_text("Open any item")
    page.keyboard.press("/")
    page.keyboard.type("camping thing 49")
    found = region(page, "Results for “camping thing 49”").get_by_role("link")
    expect(found).to_have_count(1)
    found.press("Enter")

    expect(page.get_by_role("heading", level=1)).to_have_text("camping thing 49")
    expect(page.get_by_role("main")).to_be_focused()
    for group in service.ok("GET", "/explain", pivot="camping-49", size=6, fields="title")["groups"]:
        names = [entry["attributes"]["title"] for entry in group["items"]]
        expect(region(page, group["headline"]).locator(".name")).to_have_text(names)
    together = titles(service, "/bought-together", item_id="camping-49", k=12)
    expect(region(page, "Bought together").locator(".name")).to_have_text(together)
    suggested = region(page, "Next for you").locator(".name")
    expect(suggested).to_have_text(titles(service, "/next-item", item_id="camping-49", k=6))

    [similar] = service.items("/similar/camping-49", k=1)
    region(page, "Similar items").get_by_role("link").first.press("Enter")
    expect(suggested).to_have_text(titles(service, "/next-item", item_id=["camping-49", similar], k=6))
    button(page, "Start over").press("Enter")
    expect(suggested).to_have_count(0)
    assert {request.method for request in sent} == {"GET"}
    assert not any("session_id" in request.url or "user_id" in request.url for request in sent)


def test_a_suggestion_shows_its_reason(page):
    with page.expect_response("**/next-item?*") as asked:
        page.goto("/#/storefront?item=coffee-3")
    whys = [item["reason"]["text"] for item in asked.value.json()["items"]]
    expect(region(page, "Next for you").locator("li small")).to_have_text(whys)
    assert any("coffee thing 3" in why for why in whys)


def test_titles_and_ids_stay_text(page):
    page.goto("/#/storefront?q=<script>")
    page.get_by_role("link", name=SCRIPT).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(SCRIPT)
    page.get_by_role("searchbox").fill("odd one")
    region(page, "Results for “odd one”").get_by_role("link").click()
    expect(page.get_by_role("article")).to_contain_text("a/b?c#d'é")
    expect(region(page, "Similar items").get_by_role("link")).to_have_count(12)
    page.goto(f"/#/users?user={SCRIPT}")
    expect(region(page, "History")).to_contain_text("No events")
    expect(region(page, "popular")).to_contain_text(SCRIPT)
    expect(page.locator("body script")).to_have_count(0)


def test_a_history_stands_beside_each_models_list_under_rules(page, service):
    page.goto("/#/users?user=coffee7")
    history = region(page, "History").locator(".name")
    expect(history.first).to_have_text(shop.walk("coffee", 7)[-1].replace("-", " thing "))
    button(page, "Show older").click()
    expect(history).to_have_count(19)

    page.get_by_label("Filter").fill("prize < 20")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'price'?")
    page.get_by_label("Filter").fill("price < 20")
    page.keyboard.press("Enter")
    page.reload()
    for model in service.ok("GET", "/release")["models"]:
        wanted = titles(service, "/recommend/coffee7", model=model, k=8, filter="price < 20")
        expect(region(page, model).locator(".name")).to_have_text(wanted)

    page.get_by_label("User id").clear()
    button(page, "Pick someone").click()
    expect(page.get_by_label("User id")).to_have_value(re.compile(r"[a-z]+\d+"))


def test_each_key_opens_what_it_should_and_stays_out_of_curl(page, locked_service):
    page.goto(str(locked_service.base_url))
    give_key(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    give_key(page, "r-secret")
    expect(region(page, "Trending now").get_by_role("link")).to_have_count(12)

    page.goto(f"{locked_service.base_url}/#/users?user=coffee7&filter=aisle = 'music'")
    expect(region(page, "History")).to_contain_text("This needs the admin key")
    button(page, "Copy as curl: popular").click()
    page.keyboard.press("Enter")
    expect(button(page, "Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    *start, url = shlex.split(command)
    assert start == ["curl", "-H", "Authorization: Bearer $ENDCAP_READ_KEY"]
    reply = locked_service.get(url, headers={"authorization": "Bearer r-secret"}).json()
    assert all(entry["item_id"].startswith("music") for entry in reply["items"])
    expect(region(page, "popular").locator(".name")).to_have_text([e["attributes"]["title"] for e in reply["items"]])
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Releases").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Releases")
    give_key(page, "a-secret")
    expect(region(page, "All releases")).to_contain_text("older")
    button(page, "Forget key").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("This service needs a key")


def test_a_rollback_is_confirmed_and_a_report_runs_no_script(page, service):
    newest = service.repository.current()
    page.goto("/#/releases")
    expect(page.get_by_role("row", name="held")).to_contain_text("Held back")
    for answer in ("Cancel", "Roll back"):
        assert service.repository.current() == newest
        button(page, "Roll back").click()
        button(page.get_by_role("dialog"), answer).click()
    expect(page.get_by_role("row", name="older")).to_contain_text("Current")
    assert service.ok("GET", "/ready")["release"] == "older"
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_css("color", "rgb(1, 2, 3)")

    button(page.get_by_role("row", name=newest), "Serve").click()
    button(page.get_by_role("dialog"), "Serve").click()
    expect(page.get_by_role("banner")).to_contain_text(newest)


def test_a_damaged_current_release_is_told_in_the_console_and_a_metric(page, own_service):
    served = own_service.repository.current()
    assert own_service.metric("endcap_current_release_damaged") == 0
    (own_service.repository.folder("older") / "report.html").write_text("")
    (own_service.repository.path / "current").write_text("older")
    eventually(lambda: own_service.metric("endcap_current_release_damaged") == 1)
    page.goto(f"{own_service.base_url}/#/releases")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(f"damaged.*Release {served} is being served instead"))


def test_the_live_view_follows_traffic(page, service):
    page.goto("/#/live")
    expect(region(page, "Routes")).to_contain_text("GET /release")
    for number in range(20):
        service.ok("POST", "/rank", {"user_id": f"u{number}", "item_ids": []})
    expect(page.get_by_role("row", name="POST /rank").get_by_role("cell").first).to_have_text("20")
    expect(region(page, "Median latency").locator("b")).to_have_text(re.compile(r"\d ms"))


def test_failures_are_told_and_can_be_retried(page):
    page.goto("/#/storefront?item=missing")
    expect(page.get_by_role("alert")).to_contain_text("There is no item 'missing'.")
    page.context.set_offline(True)
    page.get_by_role("searchbox").fill("nothing like it")
    expect(region(page, "Results for “nothing like it”")).to_contain_text("The service didn't answer")
    page.context.set_offline(False)
    button(region(page, "Results for “nothing like it”"), "Try again").click()
    expect(page.get_by_role("main")).to_contain_text("No item matches")


def test_every_view_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    views = {
        "storefront?item=hit-0": "Similar items",
        "users?user=coffee7": "popular",
        "rules": "A/B tests",
        "rules?experiment=shelf": "History",
        "releases": "Models",
        "live": "Routes",
    }
    for view, last in views.items():
        page.goto(f"/#/{view}")
        expect(region(page, last)).to_be_visible()
        expect(page.locator(".skeleton")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, view


def test_the_api_docs_need_no_other_host_and_call_a_route_with_a_key(page, locked_service):
    page.goto(f"{locked_service.base_url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator("#auth-bearer-value").fill("r-secret")
    button(page, "Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    operation = page.locator("[id$='-read_release']")
    operation.locator(".opblock-summary-control").click()
    button(operation, "Try it out").click()
    button(operation, "Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text(locked_service.repository.current())
