# BASE is the `dependencies` stage of the operator's image.
ARG BASE
FROM ${BASE}
ARG SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 0
# Its one dependency only downloads tokenizers.
RUN python3 -m venv /tmp/pip \
 && /tmp/pip/bin/pip install --quiet --no-cache-dir --cert $SSL_CERT_FILE --no-deps --target /opt/mock tokenizers==1.0.1 \
 && rm -r /tmp/pip
USER 65532:65532
ENV PYTHONPATH=/opt/mock
ENTRYPOINT ["python", "-m", "hack.mock_server", "--host", "0.0.0.0", "--tokenizer", "/opt/tokenizers/gpt2"]
COPY gpt2 /opt/tokenizers/gpt2
COPY hack /opt/mock/hack
