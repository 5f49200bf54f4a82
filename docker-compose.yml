# A cluster on one machine, with a bucket called `logs` and every port on loopback. See docs/operations.md.
x-logbale: &logbale
  build: .
  restart: unless-stopped
  depends_on:
    s3: { condition: service_healthy }
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
  environment:
    LOGBALE_DATABASE_URL: postgres://logbale@postgres/logbale
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    LOGBALE_RUNNER: temporal://temporal:7233
    LOGBALE_TO: s3://logs/archives
    LOGBALE_TOKEN: ${LOGBALE_TOKEN:?choose a token of 16 or more characters}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose a user name}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a password}
    AWS_EC2_METADATA_DISABLED: "true"

x-often: &often
  interval: 5s
  retries: 20

services:
  coordinator:
    <<: *logbale
    command: ["serve", "--listen", "0.0.0.0:7419", "--allow", "s3://logs"]
    ports:
      - 127.0.0.1:7419:7419
    healthcheck:
      <<: *often
      test: ["CMD", "curl", "--silent", "--fail", "http://127.0.0.1:7419/health/ready"]

  worker:
    <<: *logbale
    command: ["worker"]
    deploy:
      replicas: 2
    # A worker listens on no port. This shows that its settings hold, and that it reaches the catalog.
    healthcheck:
      <<: *often
      test: ["CMD", "logbale", "jobs", "list", "--limit", "1", "--give-up-after", "3s"]

  s3:
    image: chrislusf/seaweedfs:4.55
    command: ["mini", "-dir=/data", "-master.telemetry=false"]
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose a user name}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a password}
      S3_BUCKET: logs
    ports:
      - 127.0.0.1:9000:8333
    volumes:
      - s3:/data
    healthcheck:
      <<: *often
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8333/healthz"]

  postgres:
    image: postgres:19
    environment:
      POSTGRES_USER: logbale
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *often
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "logbale"]

  # The development server, with its state in memory. Jobs outlive it, since their tasks are in the catalog.
  temporal:
    image: temporalio/temporal:1.10.1
    command: ["server", "start-dev", "--ip", "0.0.0.0"]
    environment:
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    healthcheck:
      <<: *often
      test: ["CMD", "temporal", "operator", "cluster", "health"]

volumes:
  s3:
  postgres:
