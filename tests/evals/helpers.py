import json

from runwire.server.evaluation import evaluate


async def echo(run):
    return run.input


def saying(text):
    async def agent(run):
        return text

    return agent


async def trial_of(backend, case, **options):
    results = await evaluate([{"input": "hi"} | case], {"only": backend}, **options)
    [trial] = results.cases[0].trials["only"]
    return trial


def lines(*cases):
    return "".join(f"{json.dumps(case)}\n" for case in cases)


def model(name, url, more=""):
    return f'[backends.{name}]\ndialect = "openai-chat"\nurl = "{url}"\nmodel = "{name}"\nretry_for = 0\n{more}\n'
