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
      - shellcheck .ci/run .ci/with-servers examples/demo.sh
      - ruff format --check benches
      - ruff check benches
      - mypy --strict benches
      - tsc --allowJs --checkJs --noEmit --strict --target es2025 --module es2022 components/server/page/*.js
      - biome ci --indent-style=space --line-width=120 components/server/page
      - S3_ACCESS_KEY=dummy S3_SECRET_KEY=dummy POSTGRES_PASSWORD=dummy LOGBALE_TOKEN=dummy docker-compose config --quiet

  test:
    desc: Run the tests that need no server
    cmds:
      - cargo test --workspace

  test-servers:
    desc: Install the real servers, and run the tests that start them
    cmds:
      - .ci/with-servers cargo test --workspace --test suite -- --ignored {{.CLI_ARGS}}

  package:
    desc: Pack the binary, its shell completions and the manual into target/package/
    vars:
      NAME:
        sh: echo "logbale-$(cargo pkgid --package logbale | sed 's/.*[#@]//')-$(uname -m)-linux"
      TREE: target/package/{{.NAME}}
    cmds:
      - cargo build --release --locked
      - rm -rf {{.TREE}}
      - install -D target/release/logbale {{.TREE}}/bin/logbale
      - mkdir -p {{.TREE}}/share/{doc/logbale,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
      - cp -r README.md CHANGELOG.md LICENSE docs {{.TREE}}/share/doc/logbale
      - target/release/logbale completions bash > {{.TREE}}/share/bash-completion/completions/logbale
      - target/release/logbale completions zsh > {{.TREE}}/share/zsh/site-functions/_logbale
      - target/release/logbale completions fish > {{.TREE}}/share/fish/vendor_completions.d/logbale.fish
      - tar --create --gzip --owner 0 --group 0 --file {{.TREE}}.tar.gz --directory target/package {{.NAME}}

  bench:
    desc: "Run every benchmark but needles, scale and soak: task bench -- DIRECTORY"
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - task: bench-logs
      - task bench-purge
      - task bench-service
      - task bench-cluster -- {{.CLI_ARGS}}
      - task bench-commands -- {{.CLI_ARGS}}
      - task bench-objects -- {{.CLI_ARGS}}

  bench-logs:
    desc: "Measure size, speed and search: task bench-logs -- DIRECTORY"
    deps: [peers]
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - for: [compress, search]
        cmd: PATH="{{.TOOLS}}/peers/bin:{{.TOOLS}}/duckdb/duckdb_cli:$PATH" python3 {{.ROOT_DIR}}/benches/{{.ITEM}}.py {{.PROGRAMS}} {{.CLI_ARGS}}

  bench-scale:
    desc: "Measure memory and scaling, with 25 GB of scratch space: task bench-scale -- DIRECTORY"
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - cargo build --release --manifest-path {{.ROOT_DIR}}/Cargo.toml
      - python3 {{.ROOT_DIR}}/benches/scale.py --logbale {{.ROOT_DIR}}/target/release/logbale {{.CLI_ARGS}}

  bench-*:
    desc: "Run one benchmark: purge, service or soak, or with a DIRECTORY of logs, cluster, commands, needles or objects"
    deps: [peers]
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - cargo build --release --package logbale --package logbale-benches --manifest-path {{.ROOT_DIR}}/Cargo.toml
      - >-
        PATH="{{.TOOLS}}/peers/bin:$PATH" {{.ROOT_DIR}}/.ci/with-servers python3 {{.ROOT_DIR}}/benches/{{index .MATCH 0}}.py --logbale {{.ROOT_DIR}}/target/release/logbale {{.CLI_ARGS}}

  peers:
    desc: Build logbale, and install clp-s, xz, zstd, ripgrep and DuckDB
    cmds:
      - cargo build --release
      - test -x "{{.TOOLS}}/peers/bin/rg" || {{.INSTALL}} "{{.TOOLS}}/peers" xz zstd ripgrep
      - test -d "{{.TOOLS}}/duckdb" || python3 -m pip install --quiet --target "{{.TOOLS}}/duckdb" duckdb-cli==2.0.1
      - test -d "{{.TOOLS}}/clp" || python3 -m pip install --quiet --target "{{.TOOLS}}/clp" yscope-clp-core==0.12.1b0

  fuzz:
    desc: Run each fuzzer for ten minutes, or for SECONDS
    env:
      # cargo-fuzz passes flags that a stable compiler takes only with this.
      RUSTC_BOOTSTRAP: "1"
      AWS_ACCESS_KEY_ID: dummy-key
      AWS_SECRET_ACCESS_KEY: dummy-secret
      AWS_ENDPOINT_URL: http://127.0.0.1:1
    cmds:
      - command -v cargo-fuzz || cargo install --locked cargo-fuzz
      - for: [reader, round_trip, records, query, event, job_config]
        cmd: cargo fuzz run --sanitizer none {{.ITEM}} -- -dict=fuzz/words.dict -max_total_time={{.SECONDS | default 600}} -timeout=10 -malloc_limit_mb=1024
