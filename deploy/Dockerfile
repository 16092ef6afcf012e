# From the root of a clone: docker build -f deploy/Dockerfile -t mosaic .
FROM python:3.11-slim-bookworm AS build
# An index of CPU-only PyTorch builds makes the image much smaller.
ARG PIP_EXTRA_INDEX_URL
COPY . /source
RUN python -m venv /opt/mosaic \
    && /opt/mosaic/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends nginx \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 mosaic \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --shell /usr/sbin/nologin mosaic
COPY --from=build /opt/mosaic /opt/mosaic
ENV PATH=/opt/mosaic/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FLWR_TELEMETRY_ENABLED=0 \
    FLWR_DISABLE_UPDATE_CHECK=1
USER 10001:10001
ENTRYPOINT ["mosaic"]
CMD ["--help"]
