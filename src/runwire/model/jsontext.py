"""JSON from outside, made safe to store: whole characters only, and bounded nesting."""

import json
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import msgspec

from runwire.model import sizes

T = TypeVar("T")

MAX_DEPTH = 128  # of a value from outside
EVENT_DEPTH = MAX_DEPTH + 8  # of an event, which wraps such a value
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} deep"
_PIECE = 1 << 20  # bytes that are decoded in one call, by a thread that must give way
_LONG, _MANY_MARKS = 16 << 20, 100_000  # with less of both, one call is short enough
_AT_A_TIME = 256  # items of a list
_MOST_SPLITS = 12  # levels, each of which reads the text once more


class TooManyValues(msgspec.DecodeError):
    pass


ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
encode = msgspec.json.Encoder().encode
_decode_level = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw] | str | int | float).decode


def decode(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """As the decoder does, which would hold the GIL for 200 ms over a million values."""
    if len(data) > _PIECE and sizes.in_pieces.get() and (len(data) > _LONG or sizes.marks_in(data) > _MANY_MARKS):
        typed: T = msgspec.convert(_piece_by_piece(data, _MOST_SPLITS), decoder.type)
        return typed
    return decoder.decode(data)


def parse(data: bytes | str, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode, raising `msgspec.DecodeError`. Strings may keep halves of surrogate pairs: see `whole`."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except RecursionError:
        raise msgspec.DecodeError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        # msgspec refuses a lone surrogate, which a producer that slices UTF-16 sends in good faith.
        try:
            text = data if isinstance(data, str) else data.decode("utf-8-sig", "surrogatepass")  # and never UTF-16
            value = json.loads(text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError):
            raise msgspec.DecodeError(str(error)) from None
        typed: T = msgspec.convert(_map_strings(value, keep_values=True), decoder.type)
        return typed


def parse_storable(data: bytes | str, decoder: msgspec.json.Decoder[T], depth: int = MAX_DEPTH) -> T:
    """Like `parse`, for a value that is complete in itself, so that a half can never find its other half."""
    if len(data) > sizes.SURELY_FEW and sizes.has_too_many_values(_as_bytes(data)):
        raise TooManyValues(f"JSON has more than {sizes.MAX_VALUES:,} values")
    if isinstance(data, bytes) and len(data) > _PIECE and not _is_deeper(data, depth):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):  # as most are, it may be storable as it is
            typed: T = msgspec.convert(decode(data, ANY), decoder.type)
            return typed
    return decode(storable(parse(data, ANY), depth), decoder)


def whole(text: str) -> str:
    """Rejoin surrogate pairs, and replace the halves that have no partner."""
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def storable(value: Any, depth: int = MAX_DEPTH) -> bytes:
    """Encode a value so that it will always decode again, or raise `msgspec.DecodeError`."""
    try:
        data = encode(value)
    except (UnicodeEncodeError, RecursionError):
        data = encode(_map_strings(value))
    if _is_deeper(data, depth):
        raise msgspec.DecodeError(_TOO_DEEP)
    return data


def dumps(value: Any) -> str:
    return storable(value).decode()


def copy(value: Any) -> Any:
    """Of plain JSON that is storable. Many times as quick as `deepcopy`."""
    return decode(encode(value), ANY)


def same(left: Any, right: Any) -> bool:
    """Python's own `==` takes `true` for 1."""
    return msgspec.json.encode(left, order="sorted") == msgspec.json.encode(right, order="sorted")


def as_text(value: Any) -> str:
    """For what may come as text or as a JSON value, such as a tool's arguments or its result."""
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def _is_deeper(data: bytes, depth: int) -> bool:
    return data.count(b"[") + data.count(b"{") > depth and sizes.is_deeper(data, depth)


def _piece_by_piece(data: bytes | msgspec.Raw, splits: int) -> Any:
    if len(data) <= _PIECE or not splits:
        return ANY.decode(data)
    if (view := memoryview(data))[0] == view[-1] == ord('"') and sizes.is_plain(view[1:-1]):
        return str(view[1:-1], "ascii")  # in a third of the time
    level = _decode_level(data)
    if isinstance(level, dict):
        return {key: _piece_by_piece(item, splits - 1) for key, item in level.items()}
    if not isinstance(level, list):
        return level
    items: list[Any] = []
    for at in range(0, len(level), _AT_A_TIME):
        if sum(map(len, some := level[at : at + _AT_A_TIME])) <= _PIECE:
            items += ANY.decode(encode(some))
        else:
            items += [_piece_by_piece(item, splits - 1) for item in some]
    return items


def _as_bytes(data: bytes | str) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data


def _map_strings(value: Any, depth: int = 0, *, keep_values: bool = False) -> Any:
    if depth > EVENT_DEPTH:
        raise msgspec.DecodeError(_TOO_DEEP)
    if isinstance(value, str):
        return value if keep_values else whole(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: _map_strings(item, depth + 1) for name, item in msgspec.structs.asdict(value).items()}
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, dict):
        return {_map_strings(k): _map_strings(v, depth + 1, keep_values=keep_values) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, depth + 1, keep_values=keep_values) for item in value]
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
