#!/usr/bin/env bash
# Builds the image's binary, which is static and optimised by a recorded profile, and prints its path.
#
# usage: scripts/release.sh [PACKAGE]
# With RECORD_TO, it is built to record a new profile in that folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
package=${1:-postern} target=$(rustc --print host-tuple)
profile=use=$PWD/benches/postern.profdata
[[ -z ${RECORD_TO:-} ]] || profile=generate=$RECORD_TO

# The linker's flags keep the code that runs together, and shrink what a start must read.
export RUSTFLAGS="-C target-feature=+crt-static -C profile-$profile \
  -C link-arg=-Wl,-z,keep-text-section-prefix,-z,pack-relative-relocs"
# Naming the target keeps the flags away from build scripts and macros, which can't be static.
cargo build --release --locked --target "$target" --package "$package"
realpath "${CARGO_TARGET_DIR:-target}/$target/release/$package"
