#!/usr/bin/env bash
# Builds the image, installs the chart on a new kind cluster, and runs the end-to-end suite there.
# Needs docker, kind, helm and kubectl. Arguments go to pytest. KIND_NODE_IMAGE chooses the Kubernetes version.
set -euo pipefail
cd "$(dirname "$0")/.."

for program in docker kind helm kubectl; do
  command -v "$program" >/dev/null || { echo "error: $program is not on PATH" >&2; exit 2; }
done

cluster=fairweir-test-$$
image=localhost/fairweir
scratch=$(mktemp -d)
export KUBECONFIG=$scratch/kubeconfig

finish() {
  local status=$?
  set +e
  if ((status)) && [[ -s $KUBECONFIG ]]; then
    kubectl get pods --all-namespaces --output wide
    kubectl logs --namespace fairweir --selector app.kubernetes.io/name=fairweir --all-containers --prefix --tail 50
  fi
  kind delete cluster --name "$cluster"
  rm -rf "$scratch"
  exit "$status"
}
trap finish EXIT

# Whether this many of the smoke test's pods are bound, and this many refused by fairweir.
smoke_test_is() {
  local pods
  pods=$(kubectl get pods --selector app=smoke-test --no-headers \
    --output 'custom-columns=NODE:.spec.nodeName,WHY:.status.conditions[*].message') || return
  [[ $(grep -c "^$cluster" <<<"$pods") == "$1" && $(grep -c 'fairweir: ' <<<"$pods") == "$2" ]]
}

wait_until() {
  local deadline=$((SECONDS + 180))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "error: gave up waiting for: $*" >&2; return 1; }
    sleep 1
  done
}

docker build --tag "$image:test" .
kind create cluster --name "$cluster" --wait 5m ${KIND_NODE_IMAGE:+--image "$KIND_NODE_IMAGE"}
kind load docker-image --name "$cluster" "$image:test"
helm install fairweir deploy/helm/fairweir --namespace fairweir --create-namespace --wait --timeout 5m \
  --set "image.repository=$image,image.tag=test,image.pullPolicy=Never" \
  --set resources.requests.cpu=50m,scheduler.resources.requests.cpu=50m

kubectl apply --filename deploy/smoke-test.yaml
wait_until smoke_test_is 2 1
kubectl patch elasticquota smoke-test --type merge --patch '{"spec": {"max": {"cpu": "300m"}}}'
wait_until smoke_test_is 3 0
kubectl exec --namespace fairweir deployment/fairweir -- fairweir status

# Each test starts a sidecar of its own, and the installed one would write to the same groups. The CRD stays.
kubectl delete --filename deploy/smoke-test.yaml --cascade=foreground
helm uninstall fairweir --namespace fairweir --wait --cascade foreground

# One at a time: groups are cluster-wide, and tests reuse their names.
FAIRWEIR_TEST_KUBECONFIG=$KUBECONFIG make test ARGS="tests/e2e --numprocesses=0 $*"
