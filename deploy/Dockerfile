# The gateway's own image, which is also the launcher's. `smp images build gateway` builds it.
# ROOT is Python and the locked packages, assembled as a sandbox's image is: no shell and no package manager.
ARG ROOT
FROM ${ROOT}
COPY app /app
ENV PATH=/app/bin:/usr/bin PYTHONPATH=/app:/app/packages LANG=C.UTF-8 HOME=/tmp \
    SSL_CERT_FILE=/app/packages/certifi/cacert.pem \
    SMARTPERFETTO_BACKEND_DATA_DIR=/data SMARTPERFETTO_BACKEND_HOST=0.0.0.0 SMARTPERFETTO_POLICY=production
RUN ["python3", "-m", "compileall", "-q", "/app/gateway"]
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN ["python3", "-c", "import os; os.mkdir('/data', 0o700); os.chown('/data', 10001, 10001); os.makedirs('/run/launcher', 0o750); os.chown('/run/launcher', 0, 10001)"]
USER 10001:10001
EXPOSE 3000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python3", "-I", "-S", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('SMARTPERFETTO_BACKEND_PORT', 3000))); c.request('GET', '/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["smp"]
CMD ["serve"]
