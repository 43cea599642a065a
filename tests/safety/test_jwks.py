"""Tokens that an identity provider signs."""

import asyncio
import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from runwire.server.login import jwks
from tests.support.logins import SECRET, seen_as, signed_in, whoami

PRIVATE = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
ADA, INVALID, OUTAGE = "None/ada/", (401, "invalid_token"), (503, "login_unavailable")


def public(kid, **fields):
    return jwt.get_algorithm_by_name(kid).to_jwk(PRIVATE[kid].public_key(), as_dict=True) | {"kid": kid} | fields


def by(algorithm, kid=None):
    return signed_in(key=PRIVATE[algorithm], algorithm=algorithm, header={"kid": kid or algorithm})


@pytest.fixture
def publish(upstream):
    return lambda *keys: upstream.answer(json.dumps({"keys": keys}).encode())


@pytest.fixture
async def client(secured, upstream):
    return await secured(whoami, f'jwks_url = "{upstream.url}/keys"')


async def test_only_published_asymmetric_keys_count(client, upstream, publish):
    shared = jwt.get_algorithm_by_name("HS256").to_jwk(SECRET, as_dict=True) | {"kid": "shared"}
    others = [shared, {"kty": "new"}, {"kty": "RSA", "n": 1, "e": []}, public("ES256") | {"kid": "enc", "use": "enc"}]
    publish(*others, *map(public, PRIVATE))
    good = [*map(by, PRIVATE), signed_in(key=PRIVATE["RS256"], algorithm="PS256")]
    assert await asyncio.gather(*(seen_as(client, each) for each in good)) == [ADA] * 4
    assert len(upstream.exchanges) == 1
    forged = signed_in(key=ec.generate_private_key(ec.SECP256R1()), algorithm="ES256", header={"kid": "ES256"})
    for bad in (signed_in(header={"kid": "shared"}), by("ES256", "enc"), by("ES256", "RS256"), forged):
        assert await seen_as(client, bad) == INVALID


async def test_a_new_key_is_fetched_at_once_and_bad_tokens_fetch_nothing_more(client, upstream, publish, monkeypatch):
    monkeypatch.setattr(jwks, "PAUSE_SECONDS", 600)
    publish(public("RS256"))
    assert await seen_as(client, old := by("RS256")) == ADA
    publish(public("ES256"))
    assert [await seen_as(client, by("ES256")), await seen_as(client, old)] == [ADA, INVALID]
    assert {await seen_as(client, by("ES256", f"made-up-{n}")) for n in range(30)} == {INVALID}
    assert len(upstream.exchanges) == 2


async def test_an_outage_refuses_only_those_whose_key_is_not_held(client, upstream, publish, monkeypatch):
    monkeypatch.setattr(jwks, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(jwks, "FRESH_SECONDS", 0)
    upstream.answer(b"<html>")
    assert await seen_as(client, by("RS256")) == OUTAGE
    publish(public("RS256"))
    assert await seen_as(client, by("RS256")) == ADA
    upstream.answer(b" " * (2 << 20))
    assert [await seen_as(client, by("RS256")), await seen_as(client, by("ES256"))] == [ADA, OUTAGE]
    upstream.script = None  # now it hangs
    assert await seen_as(client, by("RS256")) == ADA
    hanging = await upstream.next()
    assert (await seen_as(client, by("RS256")), hanging.closed.is_set()) == (ADA, False)
    hanging.end(b'{"keys": []}')
    publish()
    assert await seen_as(client, by("ES256")) == INVALID
    assert await seen_as(client, by("RS256")) == INVALID


async def test_a_withdrawn_key_stops_counting(client, publish, monkeypatch):
    publish(public("RS256"))
    assert await seen_as(client, headers := by("RS256")) == ADA
    publish(public("ES256"))
    monkeypatch.setattr(jwks, "FRESH_SECONDS", 0)
    assert await seen_as(client, headers) == INVALID
