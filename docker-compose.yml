# An S3 server on loopback, with a bucket called `logs`, for trying logbale. See docs/development.md.
services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: ["sh", "-c", "mkdir -p /data/logs && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:?choose a user name}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?choose a password}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports:
      - 127.0.0.1:9000:9000
    volumes:
      - minio:/data
    healthcheck:
      test: ["CMD", "mc", "ready", "local"]
      interval: 5s

volumes:
  minio:
