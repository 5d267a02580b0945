#!/usr/bin/env bash
# Runs Postern beside other proxies, and prints the tables of docs/performance.md. It needs root on Debian 12.
#
# usage: benches/peers.sh [--rounds N] [--seconds N] [--only ROW,...] [PROXY...]
#    as: benches/peers.sh --rounds 1 --only h1 postern nginx
# POSTERN_BIN and FLOOR_BIN (benches/floor) skip their builds. POSTERN_CORPUS is a folder with api-routes/github.tsv.
# Envoy joins when ENVOY_BIN names it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export WORK=${WORK:-/var/tmp/postern-bench}

if ! hash haproxy h2load ip 2>/dev/null; then
  apt-get -qq update
  apt-get -qq install --no-install-recommends haproxy nghttp2-client iproute2
fi
[[ -x $WORK/tools/bin/traefik ]] || micromamba create -qy -p "$WORK/tools" --override-channels -c conda-forge nginx traefik
install -m 755 "${POSTERN_BIN:-$(scripts/release.sh)}" "$WORK/postern"
# A file that was just written is cached in larger pieces than one read from disk, as the peers' are, and so looks larger.
sync "$WORK/postern"
dd if="$WORK/postern" iflag=nocache count=0 status=none
install -m 755 "${FLOOR_BIN:-$(scripts/release.sh floor)}" "$WORK/floor"

# The namespace has only loopback, so no request can leave it.
export PATH=$WORK/tools/bin:$WORK/tools/sbin:$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
exec unshare --net taskset -c 1 python3 benches/peers/measure.py "$@"
