FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home logbale
COPY --from=build /source/target/release/logbale /usr/local/bin/logbale
USER logbale
WORKDIR /home/logbale
ENTRYPOINT ["logbale"]
