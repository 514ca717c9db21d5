# Our own code, over the pinned part: a layer of its own, so that a change here rebuilds in seconds.
ARG ROOT
FROM ${ROOT}
COPY app /app
RUN ["/usr/bin/python3", "-m", "compileall", "-q", "/app/inside", "/app/runtimes"]
# Kubernetes mounts a writable file of the node's in every container. It is put here, out of reach.
RUN ["/usr/bin/python3", "-c", "import os; os.mkdir('/shut', 0o700)"]
USER 10001:10001
