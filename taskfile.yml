version: "3"

vars:
  TOOLS: "{{.ROOT_DIR}}/.tools"
  INSTALL: micromamba create --yes --quiet --channel conda-forge --prefix
  PROGRAMS: --logbale {{.ROOT_DIR}}/target/release/logbale --clp-s {{.TOOLS}}/clp/yscope_clp_core/bin/clp-s

tasks:
  lint:
    desc: Check formatting, types and lints
    cmds:
      - cargo fmt --all --check
      - rustfmt --check --edition 2024 fuzz/*.rs
      - cargo clippy --workspace --all-targets --locked -- -D warnings
      - shellcheck .ci/run .ci/with-minio examples/demo.sh
      - ruff format --check benches
      - ruff check benches
      - mypy --strict benches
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

  bench:
    desc: "Measure logbale beside its peers: task bench -- DIRECTORY"
    deps: [peers]
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - PATH="{{.TOOLS}}/peers/bin:$PATH" python3 {{.ROOT_DIR}}/benches/compress.py {{.PROGRAMS}} {{.CLI_ARGS}}
      - PATH="{{.TOOLS}}/peers/bin:$PATH" python3 {{.ROOT_DIR}}/benches/search.py {{.PROGRAMS}} {{.CLI_ARGS}}

  bench-scale:
    desc: "Measure memory and scaling, with 25 GB of scratch space: task bench-scale -- DIRECTORY"
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - cargo build --release --manifest-path {{.ROOT_DIR}}/Cargo.toml
      - python3 {{.ROOT_DIR}}/benches/scale.py --logbale {{.ROOT_DIR}}/target/release/logbale {{.CLI_ARGS}}

  peers:
    desc: Build logbale, and install clp-s, xz, zstd and ripgrep
    cmds:
      - cargo build --release
      - test -x "{{.TOOLS}}/peers/bin/rg" || {{.INSTALL}} "{{.TOOLS}}/peers" xz zstd ripgrep
      - test -d "{{.TOOLS}}/clp" || python3 -m pip install --quiet --target "{{.TOOLS}}/clp" yscope-clp-core==0.12.1b0

  fuzz:
    desc: Run each fuzzer for ten minutes
    env:
      # cargo-fuzz passes flags that a stable compiler takes only with this.
      RUSTC_BOOTSTRAP: "1"
    cmds:
      - command -v cargo-fuzz || cargo install --locked cargo-fuzz
      - for: [reader, round_trip]
        cmd: cargo fuzz run --sanitizer none {{.ITEM}} -- -max_total_time=600 -timeout=10 -malloc_limit_mb=1024
