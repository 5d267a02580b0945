# shellcheck shell=bash
# Faults for the outage tests; node.sh reads this file. Every process is found through the node's own runtime or PID
# namespace, and every firewall rule is in one of its network namespaces.

POSTGRES_PORT=5432

# on_heal CMD...: `heal` runs these in order.
on_heal() { printf '%q ' "$@" >>"$RUN/heal" && echo >>"$RUN/heal"; }

# shellcheck disable=SC2016 # the inner shell expands these
signal() { in_node bash -c 'kill -s "$0" "$@"' "$@"; }
pid_of() { cat "$RUN/log/$1.pid"; }
task_pids() { node_ctr tasks list | awk 'NR > 1 && $3 == "RUNNING" { print $1, $2 }'; }

# role_pids ROLE [N]: the pids of its replicas, or of the Nth by name.
role_pids() {
  local ids
  ids=$(kube --namespace postern get pods --selector "app.kubernetes.io/component=$1" -o json |
    jq -r '.items[] | select(.metadata.deletionTimestamp == null) | .status.containerStatuses[0].containerID' |
    sed -n "s|.*//||; ${2:-}p")
  task_pids | grep -F "${ids:?no such replica of $1}" | cut -d' ' -f2
}

# While the postmaster is stopped it starts no more children.
postgres_pids() {
  local postmaster
  postmaster=$(pid_of postgres.sh)
  signal STOP "$postmaster"
  echo "$postmaster" "$(in_node cat "/proc/$postmaster/task/$postmaster/children")"
}

# drop TARGET_PID MATCH: drop those packets, both ways, in that process's network namespace.
drop() {
  local nft=(in_node nsenter --target "$1" --net nft) hook
  "${nft[@]}" add table inet fault
  on_heal "${nft[@]}" delete table inet fault
  for hook in input output; do
    "${nft[@]}" "add chain inet fault $hook { type filter hook $hook priority 0; }; add rule inet fault $hook $2 drop"
  done
}

start_postgres() {
  daemon "$(dirname "$SELF")/../postgres.sh" serve /run/postgres "$NODE_IP" "$POSTGRES_PORT"
  wait_for PostgreSQL grep -q "ready to accept connections" "$RUN/log/postgres.sh.log"
}

cmd_postgres() {
  need_up
  in_node test -d /run/postgres || { in_node mkdir /run/postgres && start_postgres; }
  echo "postgres://postern@$NODE_IP:$POSTGRES_PORT/postgres"
}

cmd_fault() {
  local how=${1:-} what=${2:-} found pids pid
  need_up
  case $how:$what in
    cut:postgres) drop 1 "tcp dport $POSTGRES_PORT" && return ;;
    # From the pods alone: the kubelet and the tests have the node's own address.
    cut:apiserver) drop 1 "ip saddr != $NODE_IP tcp dport 6443" && return ;;
    *:postgres) found=$(postgres_pids) ;;
    *:apiserver) found=$(pid_of kube-apiserver) ;;
    kill:pods) found=$(task_pids | cut -d' ' -f2) ;;
    *:controller | *:issuer | *:ledger) found=$(role_pids "$what" "${3:-}") ;;
    *) die "there is no fault '$*'" ;;
  esac
  read -ra pids <<<"${found//$'\n'/ }"
  case $how in
    pause) signal STOP "${pids[@]}" && on_heal signal CONT "${pids[@]}" ;;
    cut) for pid in "${pids[@]}"; do drop "$pid" ""; done ;;
    blind) for pid in "${pids[@]}"; do drop "$pid" "ip daddr $API_SERVICE_IP"; done ;;
    strand) for pid in "${pids[@]}"; do drop "$pid" "tcp dport $POSTGRES_PORT"; done ;;
    kill)
      case $what in
        postgres) on_heal start_postgres ;;
        apiserver) on_heal start_apiserver ;;
        pods) ;;
        # Or it would start them again at once. Their Service goes on leading to them, as after a node's death.
        *) signal STOP "$(pid_of kubelet)" && on_heal signal CONT "$(pid_of kubelet)" ;;
      esac
      # One may have ended by itself since it was listed.
      signal KILL "${pids[@]}" || [[ $what == pods || $what == postgres ]]
      ;;
    *) die "there is no fault '$*'" ;;
  esac
}

# A step that fails, as for a process that has ended since, doesn't keep the others from running.
cmd_heal() {
  local steps step failed=0
  [[ -f $RUN/heal ]] || return 0
  mapfile -t steps <"$RUN/heal"
  rm "$RUN/heal"
  for step in "${steps[@]}"; do eval "$step" || failed=1; done
  return "$failed"
}
