"""Writes src/types.ts, and the types of the console's report, from the Python model: `python web/generate_types.py`."""

import json
from pathlib import Path
from typing import get_args

from msgspec import NODEFAULT, inspect

from runwire.evals.report import Course, Report
from runwire.evals.report_figures import FigureName
from runwire.model.events import AnyEvent
from runwire.model.request import Action, File, Image, Text, ToolResult
from runwire.model.view import View
from runwire.protocols.native import Variant
from runwire.server.report import ReportedRuns
from runwire.server.threads import ThreadList

TARGET = Path(__file__).parent / "src/types.ts"
REPORT_TARGET = Path(__file__).parent / "console/src/report/types.ts"
UNIONS = {"RunEvent": AnyEvent, "InputBlock": Text | Image | File | ToolResult | Action}
RECORDS = (View, ThreadList, Variant)
# Where the model's name is also a browser's global.
NAMES = {"Error": "RunError", "File": "FileInput", "Image": "ImageInput", "Text": "TextInput", "Head": "ThreadSummary"}
NEVER_SENT = {"private", "Head.owner", "Head.agents", "Head.statusSeq"}
ALWAYS_SENT = {"threadId", "runId", "channel"}  # though they have defaults
PLAIN = {
    inspect.AnyType: "unknown",
    inspect.BoolType: "boolean",
    inspect.FloatType: "number",
    inspect.IntType: "number",
    inspect.NoneType: "null",
    inspect.StrType: "string",
}


def name_of(kind: inspect.Type, declared: dict[str, str]) -> str:
    match kind:
        case inspect.LiteralType() if kind == inspect.type_info(FigureName):
            return "FigureName"
        case inspect.LiteralType():
            return " | ".join(map(json.dumps, kind.values))
        case inspect.UnionType():
            return " | ".join(name_of(each, declared) for each in kind.types)
        case inspect.ListType() | inspect.VarTupleType():
            return f"{name_of(kind.item_type, declared)}[]"
        case inspect.DictType():
            return f"Record<{name_of(kind.key_type, declared)}, {name_of(kind.value_type, declared)}>"
        case inspect.StructType():
            name = NAMES.get(kind.cls.__name__, kind.cls.__name__)
            declared[name] = f"export interface {name} {{\n{''.join(lines_of(kind, declared))}}}\n"
            return name
    return PLAIN[type(kind)]


def lines_of(kind: inspect.StructType, declared: dict[str, str]) -> list[str]:
    lines = [f"  {kind.tag_field}: {json.dumps(kind.tag)};\n"] if kind.tag else []
    for field in kind.fields:
        if NEVER_SENT & {field.encode_name, f"{kind.cls.__name__}.{field.encode_name}"}:
            continue
        has_default = field.default is not NODEFAULT or field.default_factory in (list, dict)
        is_envelope = kind.tag_field == "type" and field.encode_name in ALWAYS_SENT
        is_optional = has_default and kind.cls.__struct_config__.omit_defaults and not is_envelope
        name = name_of(field.type, declared)
        lines.append(f"  {field.encode_name}{'?: ' + name.removesuffix(' | null') if is_optional else ': ' + name};\n")
    return lines


def source() -> str:
    declared: dict[str, str] = {}
    for name, union in UNIONS.items():
        members = name_of(inspect.type_info(union), declared).replace(" | ", "\n  | ")
        declared[name] = f"export type {name} =\n  | {members};\n"
    return _module(RECORDS, declared)


def report_source() -> str:
    names = "".join(f"\n  | {json.dumps(name)}" for name in get_args(FigureName))
    return _module((Report, Course, ReportedRuns), {"FigureName": f"export type FigureName ={names};\n"})


def _module(records: tuple[type, ...], declared: dict[str, str]) -> str:
    for record in records:
        name_of(inspect.type_info(record), declared)
    return "\n".join(["// Made from the Python model by generate_types.py. Do not edit.\n", *declared.values()])


if __name__ == "__main__":
    TARGET.write_text(source())
    REPORT_TARGET.write_text(report_source())
