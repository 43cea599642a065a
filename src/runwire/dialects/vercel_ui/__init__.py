"""A backend that serves the Vercel AI SDK's `useChat`."""

from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.vercel_ui.decoder import VercelDecoder
from runwire.dialects.vercel_ui.request import VercelOptions, build
from runwire.dialects.vercel_ui.wire import recognises

DIALECT = Dialect("vercel-ui", ServerSentEvents, VercelDecoder, recognises, build, options=VercelOptions)
