"""A mapping's rules in the form that is run for each event."""

from itertools import groupby

from runwire.dialects.mapped import paths
from runwire.dialects.mapped.options import Mapping, Rule
from runwire.dialects.mapped.paths import Getter
from runwire.model import template


class Matcher:
    __slots__ = ("end", "has", "ignore", "is_bare", "outputs", "when")

    def __init__(self, rule: Rule) -> None:
        when = paths.flattened(rule.when) | ({"$event": rule.event} if rule.data and rule.event else {})
        self.when = [(paths.getter(path), paths.listed(wanted)) for path, wanted in when.items()]
        self.has = [paths.getter(path) for path in paths.listed(rule.has)]
        self.outputs = [(key, paths.filler(form)) for key, form in rule.outputs.items()]
        self.end, self.ignore = rule.end, rule.ignore
        # Whether its conditions are enough for a match, though it finds nothing to give.
        self.is_bare = (rule.end or rule.ignore) and bool(rule.event or rule.data or self.when or self.has)


Group = tuple[Getter | None, list[Matcher]]  # rules in a row that run over the same list, or over none


class Rules:
    def __init__(self, mapping: Mapping) -> None:
        compiled = [(rule, Matcher(rule)) for rule in mapping.rules]

        def groups(name: str | None, data: str | None = None) -> list[Group]:
            fitting = [
                (rule, matcher)
                for rule, matcher in compiled
                if rule.data == data and (data or not rule.event or name in paths.listed(rule.event))
            ]
            return [
                (paths.getter(each) if each else None, [matcher for _, matcher in pairs])
                for each, pairs in groupby(fitting, lambda pair: pair[0].each)
            ]

        self.by_event = {name.encode(): groups(name) for rule in mapping.rules for name in paths.listed(rule.event)}
        self.by_event[b""] = groups("message")  # what SSE calls an event without a name
        self.by_data = {rule.data.encode(): groups(None, rule.data) for rule in mapping.rules if rule.data}
        self.otherwise = groups(None)
        self.gives = {key for rule in mapping.rules for key in rule.outputs}
        self.has_end = any(rule.end for rule in mapping.rules)
        self.tells_by = [path for rule in mapping.rules if not rule.each for path in paths.flattened(rule.when)]
        texts = [(rule.text, rule.text_so_far, rule.reasoning, rule.reasoning_so_far) for rule in mapping.rules]
        self.takes_text = not {"$data", ".", "$."}.isdisjoint(template.names_in([list(each) for each in texts]))
        self.alarms = {name.encode() for name in _alarms(mapping.rules)}

    @classmethod
    def of(cls, mapping: Mapping) -> "Rules":
        rules: Rules = vars(mapping).get("compiled") or vars(mapping).setdefault("compiled", cls(mapping))
        return rules


def _alarms(rules: list[Rule]) -> set[str]:
    """The events whose name says that the backend has failed, though their payload be empty."""
    failing, others, ignored = set[str](), set[str](), set[str]()
    for rule in rules:
        only_fails = list(rule.outputs) == ["error"] and not (rule.end or rule.when or rule.has or rule.data)
        (ignored if rule.ignore else failing if only_fails else others).update(paths.listed(rule.event))
    return (failing - others | {"error"}) - ignored
