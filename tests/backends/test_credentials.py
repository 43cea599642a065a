"""The forms in which a backend may quote a credential."""

import json

from runwire import Remote
from runwire.backends.credentials import Credentials
from runwire.model.errors import RunFailure
from runwire.model.outbox import Outbox
from runwire.model.reducer import fold
from runwire.model.request import Caller, Request
from runwire.model.writer import Writer


async def test_logins_cookies_and_fields_are_taken_out_of_an_error(upstream):
    async def refuse(exchange):
        exchange.begin(401)
        quoted = [exchange.headers["authorization"], "cookie-value", "quoted/value", exchange.body["auth"]["keys"][0]]
        exchange.end(json.dumps(["request refused", *quoted]).encode())

    upstream.script = refuse
    backend = Remote(
        dialect="ag-ui",
        url=upstream.url.replace("//", "//bob:hunter2pass@"),
        headers={"Cookie": "{{header.cookie}}"},
        body={"auth": {"keys": ["literal-key"]}, "note": "Answer every request kindly"},
    )
    caller = Caller(headers={"cookie": 'sid=cookie-value; other="quoted%2Fvalue"'})
    cause = None
    try:
        await backend.generate(Request("t", "r", fold([]), caller=caller), Writer.for_run(Outbox("t", "r")))
    except RunFailure as failure:
        cause = failure.cause
    await backend.close()
    assert json.loads(cause) == ["request refused", "Basic [secret]", *["[secret]"] * 3]


def test_a_mask_is_undone_only_with_the_same_values():
    first, second = Credentials("t", "r"), Credentials("t", "r")
    first.add("Bearer old-token", "café-corp")
    second.add("Bearer new-token", "café-corp")
    masked = first.masked("old-token at café-corp".encode())
    assert b"token" not in masked
    assert b"corp" not in masked
    assert second.unmasked(masked).decode().endswith("] at café-corp")
