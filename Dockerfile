# Two images: `--target train` trains and has the demo; the default, `serve`, has no torch.

FROM python:3.11-slim AS base
ENV PATH=/opt/endcap/bin:$PATH

FROM base AS build
ENV PIP_CONSTRAINT=/source/constraints.txt PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/endcap

FROM build AS build-serve
COPY . .
# hadolint ignore=DL3013
RUN pip install ".[s3]"

FROM build AS build-train
# The CPU build is several gigabytes smaller. Name one of PyTorch's CUDA indexes to train on a GPU.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# hadolint ignore=DL3013
RUN pip install --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
# hadolint ignore=DL3013
RUN pip install ".[demo,s3]"

FROM base AS runtime
# A container's first process ignores every signal that it doesn't handle, so tini passes them on.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home endcap && install --directory --owner endcap /data
ENV ENDCAP_DIR=/data
WORKDIR /data
VOLUME /data
USER 10001
ENTRYPOINT ["tini", "--", "endcap"]

FROM runtime AS train
COPY --from=build-train /opt/endcap /opt/endcap
CMD ["--help"]

FROM runtime AS serve
COPY --from=build-serve /opt/endcap /opt/endcap
# With this host, the service refuses to start until it has a key.
ENV ENDCAP_HOST=0.0.0.0 ENDCAP_PORT=8000
EXPOSE 8000
# no_proxy keeps the check on loopback where the container is given an http_proxy.
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["env", "no_proxy=*", "python", "-c", "import os, urllib.request as web; web.urlopen('http://127.0.0.1:%s/ready' % os.environ['ENDCAP_PORT'])"]
CMD ["serve"]
