"""Files over HTTP, and in the chat."""

import asyncio
import struct
import zlib
from urllib.parse import urlsplit

import httpx2
from playwright.async_api import expect

from agentturn.console import Limits
from agentturn.contract.limits import MB
from tests.console.desk import TOKENS, refund_of
from tests.files.samples import content
from tests.support.site import messages_of

CUSTOMERS = {
    f"{name}-token": {"name": name, "staff": False, "scope": f"shop/{name}", "agents": agents}
    for name, agents in {"ana": ["desk"], "bo": ["desk"], "cy": []}.items()
}


def photo(seed, side=600):
    """A PNG of noise, so of about 1 MB."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    pixels = content(side * side * 3, seed)
    rows = b"".join(b"\0" + pixels[at : at + side * 3] for at in range(0, len(pixels), side * 3))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    )


async def test_a_customer_uploads_within_their_scope_and_limit(office, open_office):
    limits = Limits(upload_mb_per_minute=6)
    async with (
        open_office(office.site, TOKENS | CUSTOMERS, limits=limits) as shop,
        httpx2.AsyncClient(base_url=f"{shop.url}/api", trust_env=False, timeout=60) as http,
    ):

        def ask(who, method, path, kind=None, **more):
            headers = {"Authorization": f"Bearer {who}-token"} | (
                {"Content-Type": kind} if kind else {}
            )
            return http.request(method, path, headers=headers, **more)

        uploaded = await ask("ana", "POST", "/files?name=a.pdf", content=content(3 * MB))
        file = uploaded.json()
        assert (uploaded.status_code, file["media_type"]) == (201, "application/pdf")
        start = {"agent": "desk", "input": [{"type": "text", "text": "Hi"}, file]}
        turn_id = (await ask("ana", "POST", "/turns", json=start)).json()["turn_id"]
        assert (await shop.ended(turn_id))["status"] == "completed"
        path = f"/messages/{(await shop.turns.tree(turn_id))[0].input_id}/parts/1"
        assert (await ask("ana", "GET", path)).content == content(3 * MB)

        assert (await ask("bo", "GET", path)).status_code == 404
        stolen = await ask("bo", "POST", "/turns", json=start)
        assert stolen.status_code == 422 and "not stored in this scope" in stolen.text
        for who, kind, size, status, said in [
            ("cy", "image/png", 1, 403, "only if their `agents`"),
            ("nobody", "image/png", 1, 401, ""),
            ("bo", "multipart/form-data; boundary=x", 1, 422, "not a form"),
            ("bo", None, 1, 422, "media_type"),
            ("ana", "image/png", 3 * MB, 201, "image/png"),
            ("ana", "image/png", 1, 429, "6 MB of uploads a minute"),
            ("maria", "image/png", 7 * MB, 201, "image/png"),
        ]:
            answer = await ask(who, "POST", "/files", kind, content=bytes(size))
            assert answer.status_code == status and said in answer.text, answer.text


async def test_an_upload_past_the_limit_is_refused_before_it_has_been_sent(office):
    address = urlsplit(office.url)
    head = "POST /api/files?name=a.pdf HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer maria-token\r\n"
    for rest, sent in [
        (f"Content-Length: {50 * MB + 1}\r\n\r\n", 0),
        (f"Transfer-Encoding: chunked\r\n\r\n{60 * MB:x}\r\n", 50 * MB + 1),
    ]:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write((head + rest).encode() + bytes(sent))
        assert b" 413 " in await reader.readline()
        writer.close()


async def test_a_pdf_and_three_photos_go_in_one_message(office, page, tmp_path):
    files = {"contract.pdf": content(20 * MB)} | {f"photo {n}.png": photo(n) for n in range(3)}
    for name, data in (files | {"mistake.txt": b"caf\xe9"}).items():
        (tmp_path / name).write_bytes(data)
    with (tmp_path / "film.mp4").open("wb") as film:
        film.truncate(51 * MB)
    await page.goto("#/chat")
    await page.get_by_label("Agent").select_option("desk")
    async with page.expect_file_chooser() as choosing:
        await page.get_by_role("button", name="Attach").click()
    await (await choosing.value).set_files(
        [tmp_path / n for n in (*files, "mistake.txt", "film.mp4")]
    )
    await expect(page.locator(".talk .notice")).to_have_text("film.mp4 is larger than 50 MB.")
    await page.get_by_label("Message").fill("Are these in order?")
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator(".talk .notice")).to_contain_text("mistake.txt is not text in UTF-8")
    await expect(page.locator(".attached .file")).to_have_count(5)
    await page.get_by_role("button", name="Remove mistake.txt").click()
    await page.get_by_role("button", name="Send").click()

    await expect(page.locator(".bubble.assistant")).to_be_visible()
    await expect(page.locator(".attached .file")).to_have_count(0)
    await expect(page.locator(".bubble.user img")).to_have_count(3)
    await expect(page.locator(".bubble.user img").last).to_have_js_property("naturalWidth", 600)
    link = await page.get_by_role("link", name="File: contract.pdf").get_attribute("href")
    assert (await office.maria.get(link)).content == files["contract.pdf"]
    [turn] = (await office.turns.turns(search="in order")).items
    sent = (await office.turns.model_request(turn.turn_id, 1)).messages[-1]
    assert {file.name: await office.turns.read_file(file) for file in sent.media} == files


async def test_a_dropped_file_joins_a_turn_that_is_under_way(office, page):
    request = await office.parked(refund_of("dropped"), conversation_id="dropped", scope="acme")
    await page.goto("#/chat/dropped?scope=acme")
    await expect(page.get_by_role("button", name="Stop")).to_be_visible()
    dropped = await page.evaluate_handle(
        """() => {
          const transfer = new DataTransfer();
          transfer.items.add(new File(["a,b"], "a.csv", { type: "application/vnd.ms-excel" }));
          return transfer;
        }"""
    )
    await page.locator(".thread").dispatch_event("drop", {"dataTransfer": dropped})
    await page.get_by_role("button", name="Interrupt with it").click()

    await expect(page.get_by_role("link", name="File: a.csv")).to_be_visible()
    [file] = (await messages_of(office.turns, request["turn_id"], "user"))[-1].parts
    assert (file.media_type, await office.turns.read_file(file)) == ("text/csv", b"a,b")
