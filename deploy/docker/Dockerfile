# Untried: no container engine has built or run this file.
#
#   docker build -f deploy/docker/Dockerfile --build-arg VERSION=v1.2.3 -t strait .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN for program in edge master minion; do \
      CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X strait/internal/daemon.release=$VERSION" \
        -o /out/bin/strait-$program ./cmd/$program || exit; \
    done && mkdir -p /out/lib/strait /out/lib/strait-edge

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/bin/ /usr/bin/
# A new volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /out/lib/ /var/lib/
CMD ["strait-master", "serve"]
