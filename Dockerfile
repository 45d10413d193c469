FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/install-packages.sh scripts/
RUN scripts/install-packages.sh build
COPY . .
RUN cmake -B build -G Ninja && cmake --build build -j "$(nproc)" --target ropewalk \
    && strip build/bin/ropewalk
# The packages that hold the libraries which the binary loads.
RUN ldd build/bin/ropewalk | awk '/=>/ { n = split($3, path, "/"); print "*/" path[n] }' \
    | xargs dpkg-query --search | cut -d: -f1 | sort -u > build/runtime-packages

FROM debian:12-slim
COPY --from=build /src/build/runtime-packages /tmp/
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends ca-certificates < /tmp/runtime-packages \
    && rm -rf /var/lib/apt/lists/* /tmp/runtime-packages \
    && useradd --uid 10001 ropewalk && install -d -o ropewalk /models
COPY --from=build /src/build/bin/ropewalk /usr/local/bin/
USER 10001
ENV HF_HOME=/models ROPEWALK_HOST=0.0.0.0
VOLUME /models
EXPOSE 50051 8000
ENTRYPOINT ["ropewalk"]
CMD ["serve"]
