"""Relay load test: a mock OpenAI Chat upstream and N readers around one server under test.

The server gets one core and this process the other. Each token is its own write and carries the
time at which it was due, so added latency is measured whatever the protocol or the batching, and
a late generator counts against the result instead of hiding it. `first_p99_ms` runs from when a
request was due to its first token, which exposes a server that is slow to accept.

    load.py --name NAME --path /route --body agui|vercel|openai|native [--streams N --rate R --tokens T] -- COMMAND...

COMMAND sees PORT and UPSTREAM in its environment, and `{port}` and `{upstream}` in it are replaced.
With --secret, each request carries a JWT of a user of its own, and COMMAND sees the secret in SECRET.
With --body native, each run is started on `{port}` and then followed on `{other_port}`, which COMMAND must serve too.
With --words, each token ends in a word, of which a mask may have to hold some back.
Prints one JSON line. A result with `generator_busy` above 0.9 measures this program, not the server.
"""

import argparse
import base64
import gc
import heapq
import hmac
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
import uuid

import psutil

TOKEN = re.compile(rb" t(\d{6,15});")
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n"
CHUNK = (
    b'data: {"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1790000000,'
    b'"model":"mock","service_tier":"default","system_fingerprint":"fp_0a1b2c3d4e",'
    b'"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}],"usage":null}\n\n'
)


def framed(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


OPENING = HEAD + framed(CHUNK % (b'{"role":"assistant","content":""}', b"null"))
CLOSING = framed(CHUNK % (b"{}", b'"stop"') + b"data: [DONE]\n\n") + b"0\r\n\r\n"
FOLLOW = b"GET /v1/threads/%s/events?follow=run HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n"
WORDS = " So, as a rule, the 3 of us go there in 2027 - 我们 if it has not snowed. Any other plan is worse."


def delta(word):
    content = b'{"content":" t%s;%s"}' % (b"@" * 12, word.encode())
    return framed(CHUNK % (content, b"null")).replace(b"@" * 12, b"%012d")


def login(secret, user):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {"sub": user, "exp": int(time.time()) + 3600}
    signed = part(b'{"alg":"HS256","typ":"JWT"}') + b"." + part(json.dumps(claims).encode())
    return f"{signed.decode()}.{part(hmac.digest(secret.encode(), signed, 'sha256')).decode()}"


def now_us():
    return time.monotonic_ns() // 1000 % 10**12


def request_bytes(args, port):
    thread, other = str(uuid.uuid4()), str(uuid.uuid4())
    path, accept = args.path.replace("THREAD", thread), "text/event-stream"
    if args.body == "native":
        body, accept = {"input": "hi"}, "application/json"
    elif args.body == "agui":
        body = {
            "threadId": thread,
            "runId": other + "r",
            "state": {},
            "tools": [],
            "context": [],
            "forwardedProps": {},
            "messages": [{"id": other, "role": "user", "content": "hi"}],
        }
    elif args.body == "openai":
        body = {"model": "default", "stream": True, "messages": [{"role": "user", "content": "hi"}]}
    else:
        body = {
            "id": thread,
            "trigger": "submit-message",
            "messages": [{"id": other, "role": "user", "parts": [{"type": "text", "text": "hi"}]}],
        }
    data, token = json.dumps(body).encode(), login(args.secret, other) if args.secret else args.key
    authorization = f"authorization: Bearer {token}\r\n" if token else ""
    return (
        f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
        f"{authorization}accept: {accept}\r\ncontent-length: {len(data)}\r\n\r\n"
    ).encode() + data


class Peer:
    def __init__(self, sock, due=None):
        self.sock, self.due, self.data, self.count, self.last, self.unsent = sock, due, b"", 0, 0, b""


def drive(args, listener, port, streams, rate, tokens, ramp):
    """One round of `streams` requests spread evenly over `ramp` seconds."""
    poll, starters, readers, feeds, timers = select.epoll(), {}, {}, {}, []
    lags, firsts, wire, finished, refused = [], [], 0, 0, 0
    gap, burst = (int(1e6 / rate), 1) if rate else (1, tokens)
    deltas = [delta(word) for word in re.findall(r" ?\w+|.", WORDS)] if args.words else [delta("")]
    poll.register(listener, select.EPOLLIN)
    began = now_us()
    starts = [began + int(ramp * 1e6 * i / streams) for i in reversed(range(streams))]
    while finished < streams:
        now = now_us()
        if now - began > args.timeout * 1e6:
            break
        while starts and starts[-1] <= now and len(starters) + len(readers) < (args.at_once or streams):
            sock = socket.create_connection(("127.0.0.1", port))
            sock.sendall(request_bytes(args, port))
            (starters if args.body == "native" else readers)[sock.fileno()] = Peer(sock, starts.pop())
            poll.register(sock, select.EPOLLIN)
        while timers and timers[0][0] <= now:
            due, fd = heapq.heappop(timers)
            feed = feeds[fd]
            if not feed.unsent:
                form = deltas[feed.count % len(deltas)]
                feed.unsent = form % due if rate else b"".join(form % (due + i) for i in range(burst))
                feed.count += burst
                if feed.count >= tokens:
                    feed.unsent += CLOSING
            try:
                feed.unsent = feed.unsent[feed.sock.send(feed.unsent) :]
            except BlockingIOError:
                pass
            except OSError:
                feed.unsent, feed.count = b"", tokens
            if feed.unsent or feed.count < tokens:
                heapq.heappush(timers, (now + 1000 if feed.unsent else due + gap, fd))
            else:
                feeds.pop(fd).sock.close()
        for fd, _ in poll.poll(0.001):
            if starter := starters.pop(fd, None):
                answer = starter.sock.recv(1 << 16)
                starter.data += answer
                if not (thread := re.search(rb'"threadId":"(.+?)"', starter.data)) and answer:
                    starters[fd] = starter
                    continue
                starter.sock.close()
                sock = socket.create_connection(("127.0.0.1", args.other_port))
                sock.sendall(FOLLOW % thread[1])
                readers[sock.fileno()] = Peer(sock, starter.due)
                poll.register(sock, select.EPOLLIN)
            elif reader := readers.get(fd):
                try:
                    fresh = reader.sock.recv(1 << 16)
                except OSError:
                    fresh = b""
                now, data = now_us(), reader.data + fresh
                wire += len(fresh)
                for stamp in map(int, TOKEN.findall(data)):
                    if stamp > reader.last:  # closing events may repeat the whole text
                        if not reader.last:
                            firsts.append(now - reader.due)
                        reader.last = stamp
                        lags.append(now - stamp)
                reader.data = data[-20:]
                refused += (is_refused := data.startswith(b"HTTP/1.1 503") and b"retry-after: " in data)
                if not fresh or is_refused or data.endswith(b"\r\n0\r\n\r\n"):
                    readers.pop(fd).sock.close()
                    finished += 1
            elif feed := feeds.get(fd):
                fresh = feed.sock.recv(1 << 16)
                feed.data += fresh
                head, found, body = feed.data.partition(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                if not fresh:
                    feeds.pop(fd).sock.close()
                elif found and len(body) >= (int(length[1]) if length else 0):
                    poll.unregister(fd)
                    feed.sock.send(OPENING)
                    heapq.heappush(timers, (now_us(), fd))
            else:
                while True:
                    try:
                        sock, _ = listener.accept()
                    except BlockingIOError:
                        break
                    sock.setblocking(False)
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    feeds[sock.fileno()] = Peer(sock)
                    poll.register(sock, select.EPOLLIN)
    poll.close()
    return sorted(lags), sorted(firsts), wire, refused


def usage(process):
    family = [process, *process.children(recursive=True)]
    return sum(sum(p.cpu_times()[:2]) for p in family), sum(p.memory_info().rss for p in family)


def wait_for_port(port, server):
    for _ in range(900):
        if server.poll() is not None:
            sys.exit("the server under test exited before it listened")
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            time.sleep(0.1)
    sys.exit("the server under test never listened")


def quantile_ms(values, q):
    return round(values[int(len(values) * q)] / 1000, 1) if values else None


def main(args):
    gc.disable()
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    listener.setblocking(False)
    with socket.create_server(("127.0.0.1", 0)) as spare, socket.create_server(("127.0.0.1", 0)) as other:
        port, args.other_port = spare.getsockname()[1], other.getsockname()[1]
    upstream = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    command = [word.replace("{port}", str(port)).replace("{upstream}", upstream) for word in args.command]
    command = [word.replace("{other_port}", str(args.other_port)) for word in command]
    server = subprocess.Popen(
        ["taskset", "-c", "0", *command],
        env=os.environ | {"PORT": str(port), "UPSTREAM": upstream, "SECRET": args.secret},
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.sched_setaffinity(0, {1})
    try:
        for served in (port, args.other_port) if args.body == "native" else (port,):
            wait_for_port(served, server)
        drive(args, listener, port, args.warm, 0, 200, 0.5)
        time.sleep(args.wait)
        process = psutil.Process(server.pid)
        cpu, own, began = usage(process)[0], time.process_time(), time.monotonic()
        lags, firsts, wire, refused = drive(args, listener, port, args.streams, args.rate, args.tokens, args.ramp)
        wall, own, (cpu_after, rss) = time.monotonic() - began, time.process_time() - own, usage(process)
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
    got = max(len(lags), 1)
    print(
        json.dumps(
            {
                "name": args.name,
                "streams": args.streams,
                "rate": args.rate,
                "lost": args.streams * args.tokens - len(lags),
                "refused": refused,
                "cpu_us_per_token": round((cpu_after - cpu) / got * 1e6, 1),
                "p50_ms": quantile_ms(lags, 0.5),
                "p99_ms": quantile_ms(lags, 0.99),
                "first_p99_ms": quantile_ms(firsts, 0.99),
                "bytes_per_token": round(wire / got),
                "rss_mb": rss >> 20,
                "runs_per_s": round(len(lags) / args.tokens / wall, 1),
                "wall_s": round(wall, 1),
                "generator_busy": round(own / wall, 2),
            }
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--name", required=True)
    parser.add_argument("--path", default="/")
    parser.add_argument("--body", default="agui", choices=["agui", "vercel", "openai", "native"])
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--rate", type=float, default=50, help="tokens a second in each stream; 0 sends all at once")
    parser.add_argument("--tokens", type=int, default=500)
    parser.add_argument("--ramp", type=float, default=5.0, help="seconds over which the requests start")
    parser.add_argument("--at-once", type=int, help="a request waits while so many are open")
    parser.add_argument("--warm", type=int, default=20, help="requests sent before measuring")
    parser.add_argument("--wait", type=float, default=0, help="seconds between those and the measuring")
    parser.add_argument("--timeout", type=float, default=40)
    parser.add_argument("--secret", default="")
    parser.add_argument("--key", default="", help="a bearer token that each request carries")
    parser.add_argument("--words", type=int, choices=[0, 1], default=0)
    parser.add_argument("command", nargs="+")
    main(parser.parse_args())
