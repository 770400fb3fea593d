# Pods of the local cluster reach no model hub, so the tokenizers are in the image.
ARG BASE
FROM ${BASE}
COPY gpt2 /opt/tokenizers/gpt2
COPY smol /opt/tokenizers/smol
