"""A way for a response or a WebSocket to write to its connection without waking its task.

A wake-up climbs through every ASGI layer and back, which costs more than the write. runwire's own server offers
this as an ASGI extension; under any other server, streams use `send`.
"""

from collections.abc import Callable

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from runwire.server.heads import BoundedHttp

WRITE_NOW = "runwire.write_now"
WriteNow = Callable[[bytes], bool]  # adds to a chunked body that has begun; False if the connection is now backed up


class DirectHttp(BoundedHttp):
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["http_version"] == "1.1" and self.scope["method"] != "HEAD":
            self.scope.setdefault("extensions", {})[WRITE_NOW] = {
                "write": self._write_now,
                "abort": self.transport.abort,
            }

    def _write_now(self, body: bytes) -> bool:
        transport = self.transport
        if transport.is_closing():
            return False
        transport.write(b"%x\r\n%b\r\n" % (len(body), body))
        return not self.flow.write_paused


class DirectWebSocket(WebSocketsSansIOProtocol):
    async def run_asgi(self) -> None:
        self.scope["extensions"][WRITE_NOW] = {
            "write": self._write_now,
            "unsent": self.transport.get_write_buffer_size,
            "abort": self.transport.abort,
        }
        await super().run_asgi()

    def _write_now(self, text: bytes) -> None:
        if not self.close_sent and not self.transport.is_closing():
            self.conn.send_text(text)
            self.transport.writelines(self.conn.data_to_send())
