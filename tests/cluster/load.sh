#!/bin/sh
# The outage tests' agent. It calls the API at $1 for ever, and tells it how each call ended, since the pod's log can't
# be read without the API server.
api=$1
# The pod's own CA comes first, and parsing the public roots would be most of the work.
sed '/END CERT/q' "$SSL_CERT_FILE" >/dev/shm/ca.pem

# call BODY_FILE ARGS...: prints the code of Postern's refusal, or else the status.
call() {
  curl --silent --cacert /dev/shm/ca.pem --max-time 60 --write-out '%header{postern-error} %{http_code}' --output "$@" |
    sed 's/^ //; s/ .*//'
}

tell() {
  until [ "$(call /dev/null "$api/report/$1/$2")" = 200 ]; do sleep 0.2; done
}

read_once() { tell "$1" "$(call /dev/null "$api/$1/$(cat /proc/sys/kernel/random/uuid)")"; }

write_once() {
  url=$api/write/$(cat /proc/sys/kernel/random/uuid)
  ending=$(call /dev/shm/plan --data-raw text --header content-type:text/plain "$url")
  if [ "$ending" = ATTESTATION_REQUIRED ]; then
    record=$(sed 's/.*"attestation":\({[^}]*}\).*/\1/' /dev/shm/plan)
    ending=$(call /dev/null --json "$record" "$POSTERN_URL/v1/attestations")
    [ "$ending" != 200 ] || ending=$(call /dev/null --data-raw text --header content-type:text/plain "$url")
  fi
  tell write "$ending"
}

# Each version is written, read back and removed, so a change that is made late or twice shows.
keep_once() {
  url=$POSTERN_URL/v1/artifacts/load.json
  title=$(cat /proc/sys/kernel/random/uuid)
  artifact='{"schema":"finding.v1","producedBy":"agent","id":"F-1","severity":"low","confidence":"low",'
  artifact=$artifact'"title":"'$title'","summary":"It is under load.","failureScenario":"A replica is lost."}'
  ending=$(call /dev/null --request PUT --json "$artifact" "$url")
  [ "$ending" != 200 ] || ending=$(call /dev/shm/artifact "$url")
  [ "$ending" != 200 ] || grep -q "$title" /dev/shm/artifact || ending=STALE
  [ "$ending" != 200 ] || ending=$(call /dev/null --request DELETE "$url")
  tell artifact "$ending"
}

while sleep 0.2; do keep_once; done &
while sleep 0.4; do for kind in open leased refused; do read_once "$kind"; done; done &
while sleep 0.2; do write_once; done &
trap exit TERM
wait
