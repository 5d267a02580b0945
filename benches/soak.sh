#!/usr/bin/env bash
# Runs `postern run` under a light, steady load of every protocol, and says whether its memory and descriptors stay flat.
# It needs Node 20 and user namespaces.
#
# usage: benches/soak.sh POSTERN [MINUTES]
# With BURST, plain calls come that many at once, and flatness is not judged.
set -euo pipefail
postern=$(realpath "${1:?usage: benches/soak.sh POSTERN [MINUTES]}")
minutes=${2:-30}
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")/soak

# The namespace has only loopback, so no request can leave it.
[[ -n ${SOAK_INSIDE:-} ]] || SOAK_INSIDE=1 PATH=$PATH:/usr/sbin exec unshare --user --map-root-user --net "$0" "$@"
ip link set lo up

work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
cd "$work"
cp "$here/contract.yaml" .
new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
"${new[@]}" -subj /CN=soak-ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign 2>/dev/null
"${new[@]}" -subj /CN=api.soak.test -keyout leaf.key -out leaf.crt -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=CA:false -addext 'subjectAltName=DNS:*.soak.test' 2>/dev/null

node "$here/upstream.mjs" &
until [[ -e listening ]]; do kill -0 $! && sleep 0.1; done
TOKEN=soak-token-0123456789 "$postern" run -f contract.yaml --state state --secret-env soak/token=TOKEN \
  --resolve={api,db,pinned}.soak.test=127.0.0.2 --upstream-ca ca.crt -- node "$here/agent.mjs" $((minutes * 60 + 5)) &
run=$!

# Ninety samples: seconds, resident KiB, descriptors, CPU ticks. Pages of files come and go, and would hide a leak.
for ((sample = 1; sample <= 90; sample++)); do
  while ((SECONDS < sample * minutes * 2 / 3)); do sleep 1; done
  descriptors=("/proc/$run/fd"/*)
  resident=$(awk '/^RssAnon/ {print $2}' "/proc/$run/status")
  echo "$SECONDS $resident ${#descriptors[@]} $(awk '{print $14 + $15}' "/proc/$run/stat")"
done >samples
served=0
wait "$run" || served=$?
[[ -z ${BURST:-} ]] || exit "$served"

# The first third is the warm-up, in which the bounded caches fill. The other two are compared by their means.
awk -v ticks="$(getconf CLK_TCK)" '
  BEGIN { print "| Minute | Resident, without files (MiB) | Descriptors |\n|--:|--:|--:|" }
  { third = int((NR - 1) / 30); resident[third] += $2 / 1024 / 30; descriptors[third] += $3 / 30 }
  NR == 3 || NR % 15 == 0 { printf "| %.0f | %.1f | %d |\n", $1 / 60, $2 / 1024, $3 }
  END {
    memory = resident[2] - resident[1]; open = descriptors[2] - descriptors[1]; flat = memory < 1 && open < 3
    printf "\nPostern used %.1f%% of a core. From the second third to the last: %+.2f MiB, %+.1f descriptors: %s\n",
      100 * $4 / ticks / $1, memory, open, flat ? "flat" : "GROWING"
    exit !flat
  }' samples
exit "$served"
