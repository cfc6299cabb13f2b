"""The store over HTTP and in Chromium."""

from playwright.async_api import expect

from tests.support.pages import press

NOTE = "<img src=x> Prefers email."


async def test_only_an_admin_changes_more_than_notes(office):
    ada, store = {"scope": "http/ada"}, office.turns.scoped("http/ada").store
    for key in ("notes/1", "limits/a b?"):
        path = f"/api/store/{key.replace('?', '%3F')}"
        assert (await office.lee.put(path, params=ada, json={"value": 0})).status_code == 403
        assert (await office.maria.put(path, params=ada, json={"value": 0})).status_code == 200
        assert (await office.lee.get(path, params=ada)).json() == {"value": 0}
        assert (await office.lee.get(path, params={"scope": "http"})).status_code == 404
        deleted = await office.lee.delete(path, params=ada)
        assert deleted.status_code == (204 if key == "notes/1" else 403)
    large = await office.maria.put("/api/store/k", params=ada, json={"value": "x" * 300_000})
    assert (large.status_code, large.json()["code"]) == (413, "too_large")
    await store.put("agentturn/token", "SECRET")
    assert (await office.maria.get("/api/store/agentturn/token", params=ada)).status_code == 404
    listed = (await office.lee.get("/api/store", params={"scope": "http"})).json()["items"]
    assert [(each["scope"], each["key"]) for each in listed] == [("http/ada", "limits/a b?")]


async def test_staff_see_and_delete_a_scopes_notes(page, office):
    for scope, note in [("shop/ada", NOTE), ("shop/bo", "Has a dog.")]:
        await office.turns.scoped(scope).store.put("notes/1", note)
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto("#/store")
    await expect(page.get_by_text("Has a dog.")).to_be_visible()
    await page.get_by_label("Scope", exact=True).fill("shop/ada")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("1 value, newest first")).to_be_visible()
    await expect(page.get_by_text(NOTE)).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    await page.get_by_role("button", name="Delete notes/1 of shop/ada").click()
    await press(page.get_by_role("dialog"), "Delete")
    await expect(page.get_by_text("Nothing is stored")).to_be_visible()
    assert [each.scope for each in (await office.turns.scoped("shop").stored()).items] == [
        "shop/bo"
    ]
