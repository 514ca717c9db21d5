# Our own code, over the pinned part: a layer of its own, so that a change here rebuilds in seconds.
ARG ROOT
FROM ${ROOT}
COPY app /app
RUN ["/usr/bin/python3", "-m", "compileall", "-q", "/app/inside", "/app/runtimes"]
USER 10001:10001
