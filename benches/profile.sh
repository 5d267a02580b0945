#!/usr/bin/env bash
# Records benches/postern.profdata, from which the compiler learns what to inline and what to keep together.
# It needs what the other benchmarks need. The loads that peers.sh times are left out, so that they stay a fair test.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
llvm=/var/tmp/postern-llvm
export RECORD_TO=/var/tmp/postern-profile

version=$(rustc --version --verbose | sed -n 's/^LLVM version: //p')
[[ -x $llvm/bin/llvm-profdata-${version%%.*} ]] ||
  micromamba create -qy -p "$llvm" --override-channels -c conda-forge "llvm-tools=$version"
POSTERN_BIN=${POSTERN_BIN:-$(scripts/release.sh)}
export POSTERN_BIN

# record NAME COMMAND...
record() {
  rm -rf "$RECORD_TO"/*.profraw
  # A sidecar writes as a user of its own.
  (umask 0 && "${@:2}")
  "$llvm/bin/llvm-profdata" merge --output "$RECORD_TO/$1.profdata" "$RECORD_TO"/*.profraw
}

install -d -m 777 "$RECORD_TO"
record calls env BURST=50 benches/soak.sh "$POSTERN_BIN" 1
record start env FLOOR_BIN=/bin/false benches/peers.sh --rounds 1 --only idle sidecar
record features benches/features.sh
# Code that never ran is left out, and so is compiled as usual and not for size.
"$llvm/bin/llvm-profdata" merge --sparse --output benches/postern.profdata \
  --weighted-input="100,$RECORD_TO/calls.profdata" "$RECORD_TO"/{start,features}.profdata
