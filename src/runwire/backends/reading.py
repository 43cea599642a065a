"""How a backend's settings say that its streams are to be read."""

from collections.abc import Callable
from typing import Any

from runwire.backends.settings import BackendSettings, ConfigError, nearest, read
from runwire.dialects import registry
from runwire.dialects.framing import Framer, JsonLines, ServerSentEvents, WholeBody
from runwire.dialects.order import Order, number_in
from runwire.dialects.reader import BodyReader
from runwire.model.writer import Writer

FRAMERS: dict[str | None, Callable[[], Framer]] = {"sse": ServerSentEvents, "ndjson": JsonLines, "json": WholeBody}


class Reading:
    def __init__(self, settings: BackendSettings) -> None:
        try:
            self.dialect = registry.load(settings.dialect.strip())
        except LookupError as error:
            raise ConfigError(f"dialect: {error}. {nearest(settings.dialect, registry.available())}") from None
        self.options = read(settings.options, self.dialect.options, "options")
        self.is_numbered = bool(settings.numbering or settings.number_field)
        self.settings = settings

    def reader(self, writer: Writer) -> BodyReader:
        return BodyReader(self.dialect, writer, **self.arguments())

    def arguments(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "options": self.options,
            "framer": FRAMERS.get(settings.transport),
            "order": Order(settings.numbering or self.dialect.numbering, settings.first_number),
            "number_of": number_in(settings.number_field) if settings.number_field else None,
        }
