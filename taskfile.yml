version: "3"

vars:
  TOOLS: "{{.ROOT_DIR}}/.tools"
  INSTALL: micromamba create --yes --quiet --channel conda-forge --prefix

tasks:
  lint:
    desc: Check formatting, types and lints
    cmds:
      - cargo fmt --all --check
      - cargo clippy --workspace --all-targets --locked -- -D warnings
      - shellcheck .ci/run .ci/with-minio examples/demo.sh
      - MINIO_ROOT_USER=dummy-key MINIO_ROOT_PASSWORD=dummy-secret docker-compose config --quiet

  test:
    desc: Run the tests that need no server
    cmds:
      - cargo test --workspace

  test-minio:
    desc: Install and start MinIO, and run the S3 tests against it
    cmds:
      - test -x "{{.TOOLS}}/minio/bin/minio" || {{.INSTALL}} "{{.TOOLS}}/minio" minio-server
      - .ci/with-minio "{{.TOOLS}}/minio/bin/minio" cargo test --workspace -- --ignored minio
