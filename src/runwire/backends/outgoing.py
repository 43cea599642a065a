"""Adding the configuration's and the caller's parts to a dialect's request, and keeping them out of errors."""

import asyncio
import inspect
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from runwire.backends.credentials import Credentials
from runwire.backends.settings import BackendSettings, ConfigError, imported, nearest
from runwire.backends.transports.base import Outgoing
from runwire.backends.transports.push import URL_HEADER
from runwire.dialects.base import Dialect, HttpRequest
from runwire.dialects.prompt import SAMPLING
from runwire.model import jsontext, template
from runwire.model.errors import RunFailure, failure_from
from runwire.model.request import Request
from runwire.policy.credentials import CONFIGURED, configure, credentials_in, login_of

if TYPE_CHECKING:
    from runwire.backends.aws import Signer

TRACE_CONTEXT = TraceContextTextMapPropagator()  # not the global one, which would also pass on baggage

_NAMES = ("user", "tenant", "thread_id", "run_id", "push_url", "header.NAME", "env.NAME")
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_OPEN_HEADERS = re.compile(r"content-type|accept.*|user-agent|.*-version|.*-beta|last-event-id", re.IGNORECASE)


class _FromHook(msgspec.Struct, forbid_unknown_fields=True):
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}


class Addressee:
    """A backend's address and credentials."""

    def __init__(self, settings: BackendSettings, dialect: Dialect) -> None:
        self.base = parse_url(settings.url)
        self.settings = settings
        self.dialect = dialect
        self.hook = imported(settings.hook) if isinstance(settings.hook, str) else settings.hook
        if self.hook is not None and not inspect.iscoroutinefunction(self.hook):
            raise ConfigError("hook must be an async function.")
        key = settings.api_key()
        self.key_headers = {settings.api_key_header: key} if key and settings.api_key_header else {}
        if key and not settings.api_key_header:
            self.key_headers = dialect.authorise(key)
        if self.base.user and any(name.lower() == "authorization" for name in settings.headers | self.key_headers):
            raise ConfigError(
                "the URL has a user and password, so there cannot also be a key or an Authorization header."
            )
        self.signer = _signer(settings) if dialect.name == "bedrock-converse" and not key else None
        if bad := _bad_header(settings.headers | self.key_headers):
            raise ConfigError(f"the header {bad!r} has a character that HTTP does not allow.")
        for name in template.names_in([settings.headers, settings.body, settings.resume_url]):
            kind, dot, rest = name.partition(".")
            if (f"{kind}.NAME" if dot and rest else name) not in _NAMES:
                raise ConfigError(f"there is no placeholder {{{{{name}}}}}. {nearest(name, _NAMES)}")
            if kind == "env" and rest not in os.environ:
                raise ConfigError(f"a template names the environment variable {rest}, which is not set.")
            if name == "push_url" and settings.transport != "push":
                raise ConfigError('the placeholder {{push_url}} needs transport = "push".')
        for key, url in (("resume_url", settings.resume_url), ("public_url", settings.public_url)):
            if url is not None:
                parse_url(template.render(url, lambda _: "0"), key)
        configure(self._credentials())

    def _credentials(self) -> Iterator[str]:
        def from_environment(name: str) -> str:
            return os.environ[name[4:]] if name.startswith("env.") else ""

        fields = template.render([self.settings.headers, self.settings.body, self.settings.params], from_environment)
        named = {
            name[4:]: from_environment(name) for name in template.names_in([self.settings.headers, self.settings.body])
        }
        yield from credentials_in([*fields, named, self.base.query, {"password": self.base.password}])

    def url(self, path: str) -> URL:
        path, _, query = path.partition("?")
        query = "&".join(filter(None, [self.base.raw_query_string, query]))
        root = self.base.with_path(self.base.raw_path.rstrip("/") + path if path else self.base.raw_path, encoded=True)
        return URL(f"{root}?{query}", encoded=True) if query else root


class Envelope:
    """One run's requests to a backend. What it holds of the caller lives only as long as the run."""

    def __init__(self, to: Addressee, request: Request) -> None:
        self._to = to
        self._request = request
        self.credentials = Credentials(request.thread_id, request.run_id)
        self.credentials.add_url(to.base)
        self._added: tuple[dict[str, str], dict[str, Any]] | None = None
        self._push_url = ""

    def renew(self, push_url: str = "") -> None:
        """Another connection follows, for which the hook's last token may be too old."""
        self._added, self._push_url = None, push_url
        self.credentials.add(push_url.partition("?signature=")[2])

    async def wrap(self, built: HttpRequest, url: URL | None = None) -> Outgoing:
        settings, url = self._to.settings, url or self._to.url(built.path)
        self._added = self._added or await self._additions()
        added_headers, fields = self._added
        body = built.body
        if isinstance(body, dict) and built.takes_fields:
            native = {k: v for k, v in self._request.params.items() if not self._is_the_dialects(k)}
            body = {k: v for k, v in merged(merged(body, native), fields).items() if k not in settings.omit}
        data = body if body is None or isinstance(body, bytes) else jsontext.encode(body)
        headers = _layered({} if data is None else {"Content-Type": "application/json"}, built.headers, added_headers)
        if bad := _bad_header(headers):
            raise RunFailure(
                "missing_caller_value", f"The value for the backend's header {bad!r} is not valid in HTTP."
            )
        if self._to.signer:
            headers = await self._to.signer.sign(str(url), headers, data or b"")
        self.credentials.add(*(value for name, value in headers.items() if not _OPEN_HEADERS.fullmatch(name)))
        tracing: dict[str, str] = {}  # unsigned, since a proxy may change it
        TRACE_CONTEXT.inject(tracing)
        return Outgoing(built.method, url, _layered(tracing, headers), body, data)

    def resume_url(self, url_template: str) -> URL:
        url = URL(template.render(url_template, lambda name: quote(self._value_of(name), safe="")), encoded=True)
        self.credentials.add_url(url)
        return url

    def scrubbed(self, text: str) -> str:
        """A backend's words, without the credentials that it may be quoting."""
        return self.credentials.scrubbed(text)

    def secrets(self) -> set[str]:
        """The credentials that this run has sent, and all others that the process knows."""
        to = self._to
        named = credentials_in([*(self._added or ()), to.base.query, {"password": to.base.password}])
        return self.credentials.secrets(
            [*named, *to.key_headers.values(), *login_of(self._request.caller), *CONFIGURED.known]
        )

    def _is_the_dialects(self, param: str) -> bool:
        """A model's dialect has placed the sampling parameters, and an agent's all of them."""
        return param in SAMPLING or not self._to.dialect.is_model

    async def _additions(self) -> tuple[dict[str, str], dict[str, Any]]:
        settings = self._to.settings
        headers, body = template.render([settings.headers, settings.body], self._value_of)
        given = await self._from_hook() if self._to.hook else _FromHook()
        self.credentials.add_fields([body, given.body])
        self._request.masking.learn(credentials_in([headers, body, given.headers, given.body]))
        pushing = {URL_HEADER: self._push_url} if self._push_url else {}
        return _layered(self._to.key_headers, headers, given.headers, pushing), merged(body, given.body)

    async def _from_hook(self) -> _FromHook:
        try:
            async with asyncio.timeout(self._to.settings.first_byte_timeout):
                return msgspec.convert(await self._to.hook(self._request) or {}, _FromHook)
        except RunFailure:
            raise
        except Exception as error:
            failure_from(error, "A backend's hook")
            message = f"The backend's hook failed with {type(error).__name__}. The server's log has the details."
            raise RunFailure("hook_failed", message) from None

    def _value_of(self, name: str) -> str:
        request, (kind, _, rest) = self._request, name.partition(".")
        if kind in ("header", "env"):
            value = request.caller.headers.get(rest.lower()) if kind == "header" else os.environ.get(rest)
            self.credentials.add(value)
        else:
            caller = {"user": request.caller.user or "anonymous", "tenant": request.caller.tenant or ""}
            run = {"thread_id": request.thread_id, "run_id": request.run_id, "push_url": self._push_url}
            value = (caller | run)[name]
        if value is None:
            raise RunFailure(
                "missing_caller_value", f"The backend needs the request header {rest!r}, which is missing."
            )
        return value


def merged(built: Any, extra: Any) -> Any:
    """Tables merge and lists add up, so that a provider's own tools stand beside the client's."""
    if isinstance(built, dict) and isinstance(extra, dict):
        return built | {name: merged(built.get(name), value) for name, value in extra.items()}
    if isinstance(built, list) and isinstance(extra, list):
        return built + [item for item in extra if item not in built]
    return extra


def _layered(*layers: dict[str, str]) -> dict[str, str]:
    """The last header of each name, whatever its case."""
    return dict({name.lower(): (name, value) for layer in layers for name, value in layer.items()}.values())


def _bad_header(headers: dict[str, str]) -> str | None:
    return next(
        (name for name, value in headers.items() if not (_HEADER_NAME.fullmatch(name) and value.isprintable())), None
    )


def parse_url(text: str, what: str = "the URL") -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https", "ws", "wss") or not url.host:
        raise ConfigError(f"{what} must start with http://, https://, ws:// or wss:// and name a host.")
    return url


def _signer(settings: BackendSettings) -> "Signer":
    try:
        from runwire.backends.aws import Signer
    except ModuleNotFoundError:
        raise ConfigError("signing for Bedrock needs an extra: in runwire's folder, pip install '.[bedrock]'") from None
    return Signer(settings.url, settings.region)
