"""One line each for calls, subagents, attachments and the ends of runs."""

from typing import Any

from rich.filesize import decimal
from rich.text import Text

from runwire.cli.chat.screen import styled
from runwire.model import jsontext
from runwire.model.events import InterruptResolved
from runwire.model.view import Block, Run, Subagent, ToolCall

_ENDINGS = {
    "success": ("✓", "green", ""),
    "complete": ("✓", "green", ""),
    "failure": ("✗", "red", " failed"),
    "failed": ("✗", "red", " failed"),
    "denied": ("✗", "yellow", " denied"),
    "cancelled": ("■", "dim", " stopped"),
}
_WAITING = ("?", "yellow", " waiting")
_FINISHES = {
    "length": "The answer reached its limit of length.",
    "content_filter": "A content filter ended the answer.",
}


def brief(value: Any, most: int = 70) -> str:
    whole = jsontext.as_text(value)
    text = " ".join(whole[: 4 * most].split())
    return text if len(text) <= most and len(whole) <= 4 * most else f"{text[: most - 1]}…"


def call_line(call: ToolCall, spinner: str = "") -> Text:
    mark, color, word = (spinner, "cyan", "") if spinner else _ENDINGS.get(call.status, _WAITING)
    arguments = call.partial_arguments if call.arguments is None else call.arguments
    if isinstance(arguments, dict):
        arguments = ", ".join(f"{name}={jsontext.dumps(value)}" for name, value in arguments.items())
    outcome = call.progress if call.pending else call.payload.preview if call.payload else call.result
    after = "" if outcome is None else f" {'·' if call.pending else '→'} {brief(outcome)}"
    name = styled(brief(call.name), "bold")
    return Text.assemble(
        (f"{mark} ", color), name, styled(f"({brief(arguments)})"), (word, color), styled(after, "dim")
    )


def subagent_line(subagent: Subagent, spinner: str = "") -> Text:
    mark, color, word = (spinner, "magenta", "") if spinner else _ENDINGS.get(subagent.status, _WAITING)
    why = styled(f" {brief(subagent.error.message)}" if subagent.error else "", "dim")
    name = styled(brief(subagent.name), "bold magenta")
    return Text.assemble((f"{mark} ", color), name, (" subagent", "dim"), (word, color), why)


def block_line(block: Block) -> Text | None:
    """For a block that is not prose."""
    link = block.url if block.url and not block.url.startswith("data:") else None
    match block.kind:
        case "status":
            return styled(f"· {brief(block.text, 200)}", "dim")
        case "source":
            title = styled(f"{brief(block.title)} " if block.title else "")
            return Text.assemble(("↗ ", "blue"), title, styled(brief(link or block.quote, 500), "dim"))
        case "image" | "file":
            size = (
                block.payload.size if block.payload else len((block.url or "").partition(",")[2].rstrip("=")) * 3 // 4
            )
            details = ", ".join(filter(None, [block.media_type, link or decimal(size)]))
            name = styled(brief(block.name or block.kind))
            return Text.assemble(("▣ ", "blue"), name, styled(f" {brief(details, 500)}", "dim"))
        case "data":
            return styled(f"· {brief(block.payload.preview if block.payload else block.data, 200)}", "dim")
        case "ui" if isinstance(block.data, dict) and "createSurface" in block.data:
            return Text.assemble(("▣ ", "blue"), ("an interactive card, which only a page can draw", "dim"))
    return None


def answer_line(answer: InterruptResolved) -> Text:
    if answer.unanswered:
        return Text("■ It expired." if answer.expired else "■ It was not answered.", "dim")
    return Text.assemble(("❯ ", "bold green"), styled(brief(answer.answer, 200), "bold"))


def ending_line(run: Run) -> Text | None:
    if run.error:
        return styled(f"✗ {run.error.message} ({run.error.code})", "red")
    if run.status == "cancelled":
        return Text("■ Stopped.", "dim")
    return Text(f"■ {_FINISHES[run.finish]}", "yellow") if run.finish in _FINISHES else None
