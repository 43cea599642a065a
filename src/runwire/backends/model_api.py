"""The adapter for model APIs: one request built from the log, and one streamed answer."""

import hashlib
import re
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from yarl import URL

from runwire.backends.http import Endpoint
from runwire.backends.settings import BackendSettings, ConfigError
from runwire.dialects import prompt, registry
from runwire.dialects.base import BodyReader, Options
from runwire.model import jsontext
from runwire.model.request import Request
from runwire.model.writer import Writer

if TYPE_CHECKING:
    from runwire.backends.aws import Signer

_MODEL_IS_OPTIONAL = ("openai-chat", "openai-responses")  # servers with a single model ask for none


class ModelApi:
    def __init__(self, settings: BackendSettings) -> None:
        if not settings.model and settings.dialect not in _MODEL_IS_OPTIONAL:
            raise ConfigError(f"the {settings.dialect} dialect needs a model. Set `model`, or pass --model.")
        self._settings = settings
        self._dialect = registry.load(settings.dialect)
        self._endpoint = Endpoint(settings)
        self._options = Options(settings.starts_in_reasoning)
        self._headers = dict(settings.headers)
        self._signer: Signer | None = None
        if key := settings.api_key():
            self._headers |= {settings.api_key_header: key} if settings.api_key_header else self._dialect.authorise(key)
        elif settings.dialect == "bedrock-converse":
            self._signer = _signer(settings)
        for name, value in self._headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isprintable()):
                raise ConfigError(f"the header {name!r} has a character that HTTP does not allow.")
        # Signatures and encrypted reasoning are good only where they were made.
        maker = f"{settings.dialect} {self._endpoint.url('').with_user(None).with_query(None)} {settings.model}"
        self._origin = hashlib.sha256(maker.encode()).hexdigest()[:8]

    async def generate(self, request: Request, writer: Writer) -> None:
        url, headers, body = await self._prepare(request)
        writer.origin = self._origin
        await self._endpoint.stream(url, headers, body, BodyReader(self._dialect, writer, self._options), writer)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _prepare(self, request: Request) -> tuple[URL, dict[str, str], bytes]:
        settings = self._settings
        params = settings.params | request.params
        if "max_tokens" in settings.params:  # a client may lower the limit, not lift it
            params["max_tokens"] = min(params["max_tokens"], settings.params["max_tokens"])
        built = self._dialect.request(replace(request, params=params), settings.model, self._origin)
        fields = _merged(built.body, {name: value for name, value in params.items() if name not in prompt.SAMPLING})
        body = jsontext.encode({name: value for name, value in fields.items() if name not in settings.omit})
        url, headers = (
            self._endpoint.url(built.path),
            {"Content-Type": "application/json"} | built.headers | self._headers,
        )
        if self._signer:
            headers = await self._signer.sign(str(url), headers, body)
        return url, headers, body


def _merged(built: Any, extra: Any) -> Any:
    """Tables merge and lists add up, so that a provider's own tools stand beside the client's."""
    if isinstance(built, dict) and isinstance(extra, dict):
        return built | {name: _merged(built.get(name), value) for name, value in extra.items()}
    if isinstance(built, list) and isinstance(extra, list):
        return built + [item for item in extra if item not in built]
    return extra


def _signer(settings: BackendSettings) -> "Signer":
    try:
        from runwire.backends.aws import Signer
    except ModuleNotFoundError:
        raise ConfigError("signing for Bedrock needs an extra: in runwire's folder, pip install '.[bedrock]'") from None
    return Signer(settings.url, settings.region)
