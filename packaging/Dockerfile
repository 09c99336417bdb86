# This file has not been built by the project's checks, which have no Docker engine.
#   docker build -f packaging/Dockerfile -t longhaul .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --package longhaul

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 longhaul \
    && install -d -o longhaul -m 700 /data
COPY --from=build /source/target/dist/longhaul /usr/local/bin/longhaul
USER longhaul
ENV LONGHAUL_DATA_DIR=/data LONGHAUL_LISTEN=0.0.0.0:7811
VOLUME /data
EXPOSE 7811
HEALTHCHECK CMD ["longhaul", "status"]
ENTRYPOINT ["longhaul"]
CMD ["serve"]
