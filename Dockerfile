# docker build --target cpu -t lookonce .
# docker build --target cuda -t lookonce:cuda .
# docker build --target cuda --build-arg GPU_EXTRA=tensorrt -t lookonce:tensorrt .

FROM python:3.11-slim AS source
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY . .
RUN python -m venv /opt/lookonce

FROM source AS build-cpu
# ONNX Runtime's CUDA library is most of its wheel, and of no use without a GPU.
RUN /opt/lookonce/bin/pip install --constraint constraints.txt ".[openvino]" \
    && find /opt/lookonce -name "libonnxruntime_providers_cuda.so" -delete

FROM source AS build-cuda
# CUDA and cuDNN come as wheels, and the host's container toolkit brings the driver.
ARG GPU_EXTRA=cuda
RUN /opt/lookonce/bin/pip install --constraint constraints.txt ".[$GPU_EXTRA]"

FROM python:3.11-slim AS runtime
# Debian keeps only a package's newest version, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 lookonce \
    && install --directory --owner lookonce /cache /data
USER 10001
# Inside a container, what is exposed is decided by how its port is published.
ENV PATH=/opt/lookonce/bin:$PATH LOOKONCE_HOST=0.0.0.0 LOOKONCE_PORT=8000
# LOOKONCE_DATA_DIR would win over a `data_dir` in the configuration file.
ENV XDG_CACHE_HOME=/cache XDG_DATA_HOME=/data
EXPOSE 8000
# The first start on TensorRT builds its engines. A server that is ready sooner is healthy sooner.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['LOOKONCE_PORT']); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# Process 1 would lose a SIGTERM that came before Python could set a handler.
ENTRYPOINT ["tini", "--", "lookonce"]
CMD ["serve"]

FROM runtime AS cuda
ARG GPU_EXTRA=cuda
ENV LOOKONCE_DEVICE=$GPU_EXTRA NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-cuda /opt/lookonce /opt/lookonce

FROM runtime AS cpu
COPY --from=build-cpu /opt/lookonce /opt/lookonce
