import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.model import events as ev
from runwire.model import grammar
from runwire.model.errors import RunFailure
from runwire.model.outbox import Outbox
from runwire.model.reducer import fold
from runwire.model.writer import Writer


class Written:
    def __init__(self):
        self.writer = Writer.for_run(Outbox("t", "r"))
        self.writer.emit(ev.RunStarted())
        self.events = []

    def commit(self):
        for event in self.writer.outbox.take():
            event.seq = len(self.events) + 1
            self.events.append(event)
        return [event.delta for event in self.events if isinstance(event, ev.BlockDelta)]


def test_deltas_within_a_commit_are_joined_per_block():
    run = Written()
    left, right = run.writer.block("text"), run.writer.block("reasoning")
    for letter in "abc":
        left.write(letter)
        right.write(letter.upper())
    assert run.commit() == ["abc", "ABC"]
    left.write("d")
    assert run.commit() == ["abc", "ABC", "d"]


@given(st.text(st.sampled_from("a\0港\U0001f331\u2028"), min_size=1), st.data())
def test_text_sliced_as_utf16_comes_out_whole_wherever_commits_fall(text, data):
    units, run = text.encode("utf-16-le"), Written()
    for at in range(0, len(units), 2):
        run.writer.text(units[at : at + 2].decode("utf-16-le", "surrogatepass"))
        if data.draw(st.booleans()):
            run.commit()
    run.writer.complete()
    assert "".join(run.commit()) == text
    ev.encode_lines(run.events)


def test_halves_without_a_partner_are_made_storable():
    run = Written()
    run.writer.text("\udf31 and \ud83c")
    run.commit()
    run.writer.call("na\ud83cme", "i\ud83cd").write('{"k\\ud83c": "\\udf31"}')
    run.writer.complete()
    assert "".join(run.commit()) == "\ufffd and \ufffd"
    [call] = fold(ev.EVENT.decode_lines(ev.encode_lines(run.events))).tool_calls
    assert (call.name, call.arguments) == ("na\ufffdme", {"k\ufffd": "\ufffd"})


@pytest.mark.parametrize("depth", [200, 5000])
def test_arguments_nested_too_deep_fail_the_call_and_not_the_run(depth):
    run = Written()
    run.writer.call("f").write('{"a":' * depth + "1" + "}" * depth)
    run.writer.complete()
    run.commit()
    view = fold(run.events)
    assert (view.runs[0].status, view.tool_calls[0].status) == ("complete", "failure")


def test_output_that_cannot_be_stored_fails_at_once():
    with pytest.raises(RunFailure, match="cannot be stored"):
        Written().writer.block("data", data=object())
    with pytest.raises(TypeError, match="must be a str"):
        Written().writer.text(b"bytes")


ACTIONS = ["text", "reasoning", "block", "call", "served", "write", "close", "finish", "source", "message", "commit"]


@given(st.lists(st.sampled_from(ACTIONS), max_size=25), st.sampled_from(["complete", "cancel", "fail"]), st.data())
def test_no_sequence_of_calls_makes_an_ill_formed_stream(actions, ending, data):
    run, blocks, calls = Written(), [], []
    writer = run.writer
    end = {"complete": writer.complete, "cancel": writer.cancel, "fail": lambda: writer.fail(RunFailure("x", "X."))}
    end_at = data.draw(st.integers(0, len(actions)))
    for action in [*actions[:end_at], "end", *actions[end_at:]]:
        match action:
            case "text" | "reasoning":
                getattr(writer, action)("x")
            case "block":
                blocks.append(writer.block("text"))
            case "call" | "served":
                calls.append(writer.call("f", "same", "client" if action == "call" else "provider"))
            case "write" if blocks + calls:
                data.draw(st.sampled_from(blocks + calls)).write(data.draw(st.sampled_from(["{", "}", "{}"])))
            case "close" if blocks:
                data.draw(st.sampled_from(blocks)).close()
            case "finish" if calls:
                call = data.draw(st.sampled_from(calls))
                data.draw(st.sampled_from([call.ready, call.running, call.finish]))()
            case "source":
                writer.source("https://example.com")
            case "message":
                writer.end_message()
            case "commit":
                run.commit()
            case "end":
                end[ending]()
    run.commit()
    grammar.check(run.events)
    assert ending == "complete" or not any(call.pending for call in fold(run.events).tool_calls)
