# llama.cpp and a small model. The server is installed here, as the host's own copy may be for another system.
ARG BASE=python:3.11-slim
FROM ${BASE}
ARG SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
COPY hack/tools.py /opt/tools.py
RUN python3 -m venv /tmp/venv && /tmp/venv/bin/pip install --quiet --no-cache-dir --cert $SSL_CERT_FILE py-rattler==0.30.0 \
 && server=$(XDG_CACHE_HOME=/tmp/cache /tmp/venv/bin/python /opt/tools.py llama-server) \
 && mkdir -p /opt/llama/bin /opt/llama/lib && mv $server /opt/llama/bin && mv ${server%/bin/*}/lib/*.so* /opt/llama/lib \
 && rm -r /tmp/venv /tmp/cache
USER 65532:65532
ENTRYPOINT ["/opt/llama/bin/llama-server", "--host", "0.0.0.0"]
COPY smol.gguf /opt/models/smol.gguf
