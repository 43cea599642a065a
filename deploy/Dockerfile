# From the repository's root: docker build -f deploy/Dockerfile -t runwire .

FROM node:22-slim AS console
WORKDIR /source/web
COPY web .
RUN npm install --ignore-scripts --no-audit --no-fund && npm run build -w console

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY web/build_console.py web/
COPY src src
COPY --from=console /source/src src
RUN python -m pip wheel --no-deps --wheel-dir dist . \
    && python -m venv /opt/runwire \
    && /opt/runwire/bin/pip install --no-cache-dir "$(echo dist/*.whl)[otel,postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 runwire && install -d -o runwire -m 700 /data
# The base image has no bytecode for Python's own library, and that user could not keep any.
RUN python -m compileall -q -x '/(tests?|site-packages)/' /usr/local/lib/python3.11
COPY --from=build /opt/runwire /opt/runwire
ENV PATH=/opt/runwire/bin:$PATH RUNWIRE_STORE=/data/runwire.db
USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["runwire"]
# On this address runwire refuses to start unless the file has [auth].
CMD ["serve", "--config", "/etc/runwire/runwire.toml", "--host", "0.0.0.0"]
