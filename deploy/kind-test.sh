#!/usr/bin/env bash
# Builds the image, and runs test/checks.sh and then the end-to-end suite on a new kind cluster.
# Needs docker, kind, helm and kubectl. Arguments go to pytest. KIND_NODE_IMAGE chooses the Kubernetes version.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/test/common.sh
need docker git kind helm kubectl

cluster=fairweir-test-$$
scratch=$(mktemp -d)
export KUBECONFIG=$scratch/kubeconfig

finish() {
  local status=$?
  set +e
  kind delete cluster --name "$cluster"
  rm -rf "$scratch"
  exit "$status"
}
trap finish EXIT

export_old_source "$scratch/old"
docker build --tag "$IMAGE:$OLD_COMMIT" "$scratch/old"
docker build --tag "$IMAGE:test" .
kind create cluster --name "$cluster" --wait 5m ${KIND_NODE_IMAGE:+--image "$KIND_NODE_IMAGE"}
kind load docker-image --name "$cluster" "$IMAGE:test" "$IMAGE:$OLD_COMMIT"
OLD_SOURCE=$scratch/old ON_NODE="docker exec $cluster-control-plane" deploy/test/checks.sh

# Each test starts a fairweir of its own. They run one at a time: groups are cluster-wide, and tests reuse their names.
kubectl apply --filename deploy/helm/fairweir/crds
FAIRWEIR_TEST_KUBECONFIG=$KUBECONFIG make test ARGS="tests/e2e --numprocesses=0 $*"
