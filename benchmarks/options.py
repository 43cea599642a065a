"""What a login, masks, Chinese text and PostgreSQL add to the server's CPU time for a token, on the AG-UI route."""

from functools import partial
from uuid import uuid4

from benchmarks import chats
from benchmarks.server import agent, serving
from benchmarks.talker import talking
from tests.support import logins
from tests.support.postgres import Postgres

MASKS = {
    "default": "",
    "none": "mask_secrets = false\n",
    "all": 'mask = ["email", "phone", "card", "national_id"]\nmask_patterns.badge = "EMP-[0-9]{6}"\n',
}


def in_chinese(subject):
    return lambda count, answer: subject(count, answer._replace(language="Chinese"))


async def figures():
    with talking() as url, Postgres() as database:
        config = "".join(agent(name, url) + lines for name, lines in MASKS.items())
        async with (
            serving(config) as plain,
            serving(f"[auth]\n{logins.JWT}\n{config}", env=logins.ENV) as guarded,
            serving(config, store=database.new_database()) as node,
        ):
            default, masked = (partial(chats.cpu_seconds, plain, agent=name) for name in ("default", "all"))
            subjects = {
                "The defaults": default,
                "A new user's JWT": partial(chats.cpu_seconds, guarded, headers=lambda: logins.signed_in(uuid4().hex)),
                "No mask": partial(chats.cpu_seconds, plain, agent="none"),
                "All masks": masked,
                "Chinese": in_chinese(default),
                "Chinese, with all masks": in_chinese(masked),
                "A node on PostgreSQL": partial(chats.cpu_seconds, node),
            }
            async for figure in chats.compare(subjects):
                yield figure
