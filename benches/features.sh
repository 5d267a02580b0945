#!/usr/bin/env bash
# Times each feature as its users call it, at three sizes, and prints a table of docs/performance.md.
# It needs root, git, npm, curl, openssl and h2load.
#
# usage: benches/features.sh [PATTERN]      only the rows whose titles match
# POSTERN_BIN skips the build. POSTERN_CORPUS is a folder with Agent Skills under skills/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

POSTERN_BIN=$(realpath "${POSTERN_BIN:-$(scripts/release.sh)}")

# The namespace has only loopback, so no request can leave it, and no process outlives it.
export POSTERN_BIN PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
exec unshare --net --pid --mount-proc --kill-child python3 benches/features/table.py "$@"
