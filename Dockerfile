# docker build --target cpu -t ropewalk:0.1.0 .
# docker build --target cuda -t ropewalk:0.1.0-cuda .
ARG BASE_IMAGE=debian:12-slim
# Only the toolkit is taken from NVIDIA's images, so both targets are built by the same compiler.
ARG CUDA_DEVEL_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu22.04
ARG CUDA_RUNTIME_IMAGE=nvidia/cuda:13.0.0-runtime-ubuntu22.04

FROM ${CUDA_DEVEL_IMAGE} AS cuda-devel
FROM ${CUDA_RUNTIME_IMAGE} AS cuda-runtime

# NVIDIA's CUDA 13 images have no NCCL, so it comes from NVIDIA's Python package.
FROM ${BASE_IMAGE} AS nccl
ARG NCCL_PACKAGE=nvidia-nccl-cu13==2.28.9
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-pip \
    && pip install --no-cache-dir --no-deps --target /wheel "${NCCL_PACKAGE}" \
    && mv /wheel/nvidia/nccl /nccl && test -f /nccl/include/nccl.h -a -f /nccl/lib/libnccl.so.2

FROM ${BASE_IMAGE} AS toolchain
WORKDIR /src
COPY scripts/install-packages.sh scripts/
RUN scripts/install-packages.sh build package

FROM toolchain AS build-cpu
ARG CMAKE_FLAGS
COPY . .
RUN cmake -B build -G Ninja -DROPEWALK_CUDA=OFF ${CMAKE_FLAGS} \
    && cmake --build build -j "$(nproc)" --target package

FROM toolchain AS build-cuda
COPY --from=cuda-devel /usr/local/cuda/ /usr/local/cuda/
COPY --from=nccl /nccl/include/nccl.h /usr/local/cuda/include/
ENV PATH=/usr/local/cuda/bin:${PATH}
ARG CMAKE_FLAGS
COPY . .
RUN cmake -B build -G Ninja -DROPEWALK_ALL_GPUS=ON ${CMAKE_FLAGS} \
    && cmake --build build -j "$(nproc)" --target package \
    && test -f build/lib/ropewalk/libropewalk_cuda.so

FROM ${BASE_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-log-init ropewalk \
    && install -d -o ropewalk -g ropewalk /models
COPY deploy/healthcheck.sh /usr/local/bin/ropewalk-healthcheck
# The server writes only to /models, so the root can be read-only.
ENV HF_HOME=/models ROPEWALK_HOST=0.0.0.0 ROPEWALK_STATUS_PORT=8001
VOLUME /models
EXPOSE 50051 8000 8001
# The first start downloads the model.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m CMD ["ropewalk-healthcheck"]
ENTRYPOINT ["ropewalk"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=cuda-runtime /usr/local/cuda/lib64/ /usr/local/cuda/lib64/
COPY --from=nccl /nccl/lib/libnccl.so.2 /usr/local/cuda/lib64/
COPY --from=build-cuda /src/build/packages/ropewalk_*.deb /packages/
RUN echo /usr/local/cuda/lib64 > /etc/ld.so.conf.d/cuda.conf && ldconfig \
    && apt-get update && apt-get install -y --no-install-recommends /packages/ropewalk_*.deb \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /packages
# Some clusters mount the driver in /usr/local/nvidia. Without a GPU, the server refuses to start.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 ROPEWALK_DEVICE=cuda
USER 10001:10001

# Last, so that it is the default target.
FROM runtime AS cpu
COPY --from=build-cpu /src/build/packages/ropewalk_*.deb /packages/
RUN apt-get update && apt-get install -y --no-install-recommends /packages/ropewalk_*.deb \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /packages
USER 10001:10001
