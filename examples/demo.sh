#!/usr/bin/env bash
# Builds logbale, archives some sample logs, restores them and compares. Everything goes into samples/.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf samples
cargo run --release --quiet --package logbale-examples --bin sample-logs -- samples/logs
cargo run --release -- --home samples/home compress samples/logs
cargo run --release --quiet -- --home samples/home extract samples/logs --to samples/restored
diff -r samples/logs samples/restored
echo "samples/restored is identical to samples/logs"
