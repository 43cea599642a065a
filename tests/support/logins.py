"""Tokens and service keys for a server with a login."""

import time

import jwt

SECRET = "the-secret-that-signs-the-tests-tokens"
ENV = {"JWT_SECRET": SECRET, "WEB_KEY": "web-" * 8, "OPS_KEY": "ops-" * 8, "TICKET_SECRET": "tix-" * 8}
JWT = 'jwt_secret_env = "JWT_SECRET"'
KEYS = """
keys.web = { key_env = "WEB_KEY", tenant = "north", roles = ["operator"], acts_for_users = true, user_roles = ["pro"] }
keys.ops = { key_env = "OPS_KEY", roles = ["staff"] }
"""


def token(user="ada", seconds=600, key=SECRET, algorithm="HS256", header=None, **claims):
    """A claim that is None is left out."""
    claims = {"sub": user, "exp": time.time() + seconds} | claims
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm, header)


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


def signed_in(*args, **claims):
    return bearer(token(*args, **claims))


async def whoami(run):
    return f"{run.caller.tenant}/{run.caller.user}/{','.join(run.caller.roles)}"


async def seen_as(client, headers):
    """What `whoami` says of this caller, or the refusal's status and code."""
    body = {"messages": [{"role": "user", "content": "hi"}]}
    response = await client.http.post("/openai/v1/chat/completions", json=body, headers=headers)
    if response.is_error:
        return response.status_code, response.json()["error"]["code"]
    return response.json()["choices"][0]["message"]["content"]
