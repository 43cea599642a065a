"""A mapping's rules in the form that is run for each event."""

from itertools import groupby

from runwire.dialects.mapped import paths
from runwire.dialects.mapped.options import Mapping, Rule
from runwire.dialects.mapped.paths import Getter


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

    @classmethod
    def of(cls, mapping: Mapping) -> "Rules":
        rules: Rules = vars(mapping).get("compiled") or vars(mapping).setdefault("compiled", cls(mapping))
        return rules
