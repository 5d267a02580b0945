# One static binary and the public roots, with no shell.
ARG BUILDER=rust:1.95.0-bookworm
ARG RUNTIME=scratch

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
# Cargo refuses a manifest that names a missing target.
COPY benches benches
COPY scripts scripts
RUN cp "$(scripts/release.sh)" /postern

FROM ${RUNTIME}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /postern /postern
USER 65532:65532
ENTRYPOINT ["/postern"]
