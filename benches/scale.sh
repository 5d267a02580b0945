#!/usr/bin/env bash
# Puts simulated sidecars on one controller and one issuer in a throwaway cluster, and prints the table of docs/scale.md.
# It needs root, and `tests/cluster/node.sh install` once.
#
# usage: benches/scale.sh [SESSIONS...]      500 and 5000 by default
# POSTERN_BIN and SCALE_BIN skip the builds of Postern and of benches/scale. With KEEP=1 the cluster stays up.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
node=tests/cluster/node.sh

built_scale() {
  cargo build --release --locked --bench scale --message-format json-render-diagnostics |
    jq -r 'select(.target.name == "scale") | .executable // empty'
}
: "${POSTERN_BIN:=$(scripts/release.sh)}" "${SCALE_BIN:=$(built_scale)}"

[[ -n ${KEEP:-} ]] || trap '"$node" down' EXIT
"$node" down
"$node" up
"$node" wrap "$POSTERN_BIN" localhost/postern:dev

# The API server counts requests by FlowSchema. This one gives Postern the priority that it would have anyway.
"$node" exec kubectl create --filename - >/dev/null <<'YAML'
{apiVersion: v1, kind: Namespace, metadata: {name: agents}}
---
{apiVersion: v1, kind: Secret, metadata: {name: api, namespace: agents}, stringData: {token: bench-token}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: postern}
spec:
  matchingPrecedence: 8999
  priorityLevelConfiguration: {name: workload-low}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: Group, group: {name: "system:serviceaccounts:postern"}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]
YAML

# The memory limits are raised, so that a role that outgrows the chart's is measured instead of killed.
"$node" exec helm install postern charts/postern --namespace postern --create-namespace --wait --timeout 3m \
  --set 'image.repository=localhost/postern,image.tag=dev,namespaces={agents},ledger.storage.persistent=false' \
  --set={controller,issuer,ledger}.{replicas=1,resources.limits.memory=2Gi} >/dev/null

ulimit -n "$(ulimit -Hn)"
# A Service takes a moment to reach a pod that is ready.
for _ in {1..100}; do
  "$node" exec kubectl create --dry-run=server --namespace agents --filename - &>/dev/null \
    <<<'{apiVersion: postern.dev/v1alpha1, kind: SandboxContract, metadata: {name: probe}, spec: {}}' && break
  sleep 0.2
done
SCALE_TOKEN_KEY=${CLUSTER_DIR:-/var/tmp/test-cluster}/run/pki/sa.key "$node" exec "$SCALE_BIN" "$@"
