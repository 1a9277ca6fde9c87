# No image is published. Build one from the root of the repository:
#
#   docker build -f deploy/Dockerfile -t unless .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -buildvcs=false -ldflags='-s -w' -o /out/unless ./cmd/unless
RUN mkdir /out/empty

# The program has the time zones built in.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/unless /usr/local/bin/unless
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
ENV PATH=/usr/local/bin
USER 65532:65532
VOLUME /data
EXPOSE 7420 7421
ENTRYPOINT ["/usr/local/bin/unless"]
# On this address the server does not start without UNLESS_TOKEN.
CMD ["serve", "--data=/data", "--listen=0.0.0.0:7420"]
