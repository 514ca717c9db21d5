# The pinned part of every image. app/ holds what the gateway fetched and checked, so the build has no network.
# BASE needs Python 3.11 and glibc 2.34 or later. Only that Python and its libraries reach the image.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE} AS assembly
COPY assemble.py /assemble.py
COPY app /image/app
RUN ["python3", "-I", "/assemble.py", "/image"]

FROM scratch
COPY --from=assembly /image /
