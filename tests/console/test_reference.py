"""The HTTP API's own reference, at /openapi.json."""

from tests.console.desk import refund_of


async def test_each_example_of_the_reference_is_accepted(office):
    paths = (await office.nobody.get("/openapi.json")).json()["paths"]
    request = await office.parked(refund_of("example"))
    for path, methods in paths.items():
        content = methods.get("post", {}).get("requestBody", {}).get("content", {})
        # A sign-in's example stands for the address that another system sends the browser to.
        if (body := content.get("application/json")) and "sign-in" not in path:
            path = path.format(**request)
            example = body["example"]
            answer = await office.maria.post(path, json=example)
            # The token is a placeholder, and the turn ends once it is approved or cancelled.
            assert answer.is_success or answer.json()["code"] in ("token_required", "turn_ended")


async def test_the_reference_has_readable_names_and_describes_fields(office):
    schemas = (await office.nobody.get("/openapi.json")).json()["components"]["schemas"]
    assert [name for name in schemas if not name.isalnum()] == []
    for name in ("NewTurn", "NewDecision", "TurnOverview", "TimelinePage", "TurnResult"):
        fields = schemas[name]["properties"]
        assert [field for field in fields if not fields[field].get("description")] == []
