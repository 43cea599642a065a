"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import gc
from pathlib import Path
from typing import Any

import click

from runwire.cli.evaluating_options import eval_
from runwire.dialects.names import NAMES

_DIALECTS = f"{', '.join(NAMES)}, or your own"
_FORM = click.Choice(["events", "summary", "ag-ui", "vercel-ui"], case_sensitive=False)
_PORT = click.IntRange(0, 65535)
_SPEED = click.FloatRange(0.01)
_FILES = click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, exists=True, allow_dash=True))
_STORES = "A SQLite file, or a postgresql:// URL."
_STORE = click.option(
    "--store", default="runwire.db", show_default=True, envvar="RUNWIRE_STORE", metavar="STORE", help=_STORES
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runwire")
def main() -> None:
    """Any agent backend in, one durable event log, any frontend out."""
    gc.set_threshold(20_000, 20, 20)  # nearly all garbage is freed by its reference count, and imports make none


main.add_command(eval_)


@main.command()
@click.option("--config", type=click.Path(path_type=Path), help="Default: runwire.toml, unless --upstream is given.")
@click.option("--upstream", metavar="URL", help="A backend's base URL, served as the agent 'default'.")
@click.option("--dialect", help=f"The format that --upstream speaks: {_DIALECTS}.")
@click.option("--model", help="The model to ask --upstream for.")
@click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key for --upstream.")
@click.option("--record", metavar="FOLDER", help="Keep the raw responses of --upstream there, for a bug report.")
@click.option("--replay", multiple=True, metavar="FILE", help="Answer with an export or a response body. Repeatable.")
@click.option("--speed", type=_SPEED, help="For --replay: times its own pace. Default: 1; inf does not wait.")
@click.option("--host", help="With no login, a loopback address. Default: 127.0.0.1.")
@click.option("--port", type=_PORT, help="Default: 8000; 0 picks a free one.")
@click.option("--store", envvar="RUNWIRE_STORE", metavar="STORE", help=f"{_STORES} Default: runwire.db.")
@click.option("--workers", type=click.IntRange(1, 256), help="Processes behind the port; they need PostgreSQL.")
@click.option("--origin", "origins", multiple=True, metavar="ORIGIN", help="Let pages from here call. Repeatable.")
@click.option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False), help="Default: text.")
def serve(**options: Any) -> None:
    """Run the gateway."""
    from runwire.cli import serving

    serving.serve(**options)


@main.command()
@click.option("--port", type=_PORT, default=8000, show_default=True)
def demo(port: int) -> None:
    """Run the gateway with a scripted agent: no model, no key, no setup."""
    from runwire.cli import serving

    serving.demo(port)


@main.command()
@click.argument("url", default="http://127.0.0.1:8000")
@click.option("--agent", help="Default: that of the thread's newest run, or else 'default'.")
@click.option("--thread", help="The thread to come back to, or to start. Default: a new one.")
@click.option("--token-env", metavar="NAME", help="The environment variable that holds your token or key.")
@click.option("-m", "--message", metavar="TEXT", help="Send only this, and leave. - is all of standard input.")
def chat(**options: Any) -> None:
    """Talk to an agent of the gateway at URL, by default http://127.0.0.1:8000."""
    from runwire.cli.chat import command

    command.chat(**options)


@main.command()
@_STORE
@click.option(
    "--file",
    type=click.Path(dir_okay=False, exists=True, allow_dash=True),
    help="An export or a response body, in place of the store. - is standard input.",
)
@click.option("--run", help="Default: the thread's newest.")
@click.option("--all", "everything", is_flag=True, help="Every run of the branch, up to that one.")
@click.option("--speed", type=_SPEED, default=1, help="Times its own pace. Default: 1; inf does not wait.")
@click.option("--max-pause", type=click.FloatRange(0), metavar="SECONDS", help="Cut longer pauses down to this.")
@click.argument("thread", required=False)
def replay(**options: Any) -> None:
    """Play a stored run of THREAD, by default the thread with the newest. The server may be running."""
    from runwire.cli.replay import replay

    replay(**options)


@main.command()
@click.option("--from", "dialect", help=f"One of {_DIALECTS}. Default: told from the stream.")
@click.option("--backend", metavar="NAME", help="Read as this backend of the configuration does, as to try a mapping.")
@click.option("--config", type=click.Path(path_type=Path), default="runwire.toml", show_default=True)
@click.option("--to", "form", required=True, type=_FORM)
@click.option("--keep-secrets", is_flag=True, help="Do not mask what looks like a key.")
@_FILES
def convert(
    dialect: str | None, backend: str | None, config: Path, form: str, keep_secrets: bool, files: tuple[str, ...]
) -> None:
    """Read recorded response bodies, offline. - is standard input."""
    from runwire.cli import converting

    converting.convert(dialect, backend, config, form, keep_secrets, files)


@main.command()
@_STORE
@click.option(
    "--all", "everything", is_flag=True, help="The whole store: also erased threads' ids, operators' reads, notices."
)
@click.argument("threads", nargs=-1)
def export(store: str, everything: bool, threads: tuple[str, ...]) -> None:
    """Print threads' events as JSON Lines, private side included. The server may be running."""
    from runwire.cli import transfer

    if everything == bool(threads):
        raise click.UsageError("Give either some threads, or --all.")
    transfer.export(store, threads)


@main.command("import")
@_STORE
@_FILES
def import_(store: str, files: tuple[str, ...]) -> None:
    """Add what was exported to a store, all or none. - is standard input."""
    from runwire.cli import transfer

    transfer.import_(store, files)


@main.command()
@_STORE
@click.option("--thread", help="Only the reads of this thread.")
def reads(store: str, thread: str | None) -> None:
    """Print what operators have read, newest first, as JSON Lines. The server may be running."""
    from runwire.cli.reads import print_reads

    print_reads(store, thread)


@main.command()
@_STORE
@click.option("--tool", default="*", metavar="PATTERN", help="Only tools with such a name, as in 'delete_*'.")
@click.option("--user", help="Only what that user asked for.")
@click.option("--tenant", help="Only that tenant's; '' is for users with none.")
@click.option("--since", metavar="TIME", help="Only calls made from then on: a date, a time, or an age such as 7d.")
@click.option("--until", metavar="TIME", help="Only calls made before then.")
@click.option("--json", "as_json", is_flag=True, help="One line of JSON for each call.")
@click.argument("thread", required=False)
@click.argument("call", required=False)
def audit(**options: Any) -> None:
    """Tell who asked for each tool call, who approved it, and what came back. The server may be running."""
    from runwire.cli.audit import audit

    audit(**options)


@main.command()
@click.option("--store", envvar="RUNWIRE_STORE", metavar="STORE", help=f"{_STORES} Default: the configuration's.")
@click.option("--config", type=click.Path(path_type=Path), help="For prices. Default: runwire.toml, if there is one.")
@click.option("--agent", help="Only this agent.")
@click.option("--backend", help="Only this backend.")
@click.option("--since", metavar="TIME", help="An age such as 24h or 7d, a date, or a time (UTC unless it says).")
@click.option("--until", metavar="TIME", help="Only runs that began before this.")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv"], case_sensitive=False), default="table")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--runs", metavar="FIGURE", help="List the runs behind it: failures, first-token, cost, feedback...")
@click.option("--error", metavar="CODE", help="List the runs that failed with this code.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True, help="Of runs to list.")
def report(as_json: bool, **options: Any) -> None:
    """Show how each backend of each agent has done, and whether they differ. The server may be running."""
    from runwire.cli.report import print_report

    options["form"] = "json" if as_json else options["form"]
    print_report(**options)


@main.command()
@_STORE
def compact(store: str) -> None:
    """Pack every thread now, and give the free space back to the disk. A server on SQLite must be stopped."""
    from runwire.cli import upkeep

    upkeep.compact(store)


@main.command()
@_STORE
@click.option("--user", help="That user's threads. Give --tenant too, if they have one.")
@click.option("--tenant", help="That tenant's threads.")
@click.option("--older-than", type=click.FloatRange(0, 100_000), metavar="DAYS", help="Those with no run since.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
@click.option(
    "--record",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of recorded responses to erase them from. Repeatable. Default: those of runwire.toml.",
)
@click.argument("threads", nargs=-1)
def erase(**options: Any) -> None:
    """Erase threads for good. A server on SQLite must be stopped."""
    from runwire.cli import upkeep

    upkeep.erase(**options)


@main.command()
@_STORE
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(store: str, file: Path) -> None:
    """Copy a SQLite store, as it is at one moment, to a new file. The server may be running."""
    from runwire.cli import upkeep

    upkeep.backup(store, file)
