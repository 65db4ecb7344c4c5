#!/usr/bin/env bash
# Checks the chart on a new cluster of one node that has both of fairweir's images. kind-test.sh and node-test.sh run it.
# Arguments choose among $CHECKS; the default is all. With --validate first, it only reads them.
# OLD_SOURCE is a directory with the old commit's files. ON_NODE is a command that runs its arguments on the node.
set -euo pipefail
cd "$(dirname "$0")/../.."
source deploy/test/common.sh

CHECKS=(tutorial extender gates upgrade-extender upgrade-gates)
CHART=deploy/helm/fairweir
# What fairweir says of a pod that does not fit.
WHY='its max'

ours() { kubectl --namespace fairweir "$@"; }
team() { kubectl --namespace smoke-test "$@"; }
release() { helm "$1" fairweir "${@:2}" --namespace fairweir --wait --timeout 5m >/dev/null; }

enforced_namespace() {
  kubectl create namespace "$1" >/dev/null
  kubectl label namespace "$1" fairweir.io/enforce=true >/dev/null
}

install_chart() { # CHART TAG FLAG...
  release install "$1" --create-namespace --set-string "image.repository=$IMAGE,image.tag=$2,image.pullPolicy=Never" \
    --set resources.requests.cpu=50m,scheduler.resources.requests.cpu=50m "${@:3}"
  enforced_namespace smoke-test
}

# In gate mode a workload names no scheduler.
smoke_test_for() { if [[ $1 == gates ]]; then sed /schedulerName:/d; else cat; fi <deploy/smoke-test.yaml; }

# One line for each of the team's pods that is not being deleted: its name, then its column in `kubectl get`.
pods() { team get pods --no-headers | awk '$3 != "Terminating" {print $1, $3}'; }
pods_that() { pods | awk -v state="^($1)\$" '$2 ~ state {print $1}'; }
waiting_pod() { pods_that 'Pending|SchedulingGated'; }
runs() { pods | grep -x "$1 Running"; }

# This many pods run, and one more waits, with no node, and says why in `kubectl describe`.
full_with() {
  local waiting
  team get pods --output wide
  waiting=$(waiting_pod)
  [[ $(pods_that Running | wc -l) == "$1" && $(pods | wc -l) == $(($1 + 1)) && $waiting ]] &&
    [[ -z $(team get pod "$waiting" --output 'jsonpath={.spec.nodeName}') ]] &&
    team describe pod "$waiting" | grep "$WHY"
}

set_room() { team patch elasticquota smoke-test --type merge --patch "{\"spec\": {\"max\": {\"cpu\": \"$(($1 * 100))m\"}}}" >/dev/null; }

# Makes room for this many pods, and asks for one more. No pod ends, so one that passed the max would stay to be seen.
grow_to() {
  team scale deployment smoke-test --replicas $(($1 + 1)) >/dev/null
  set_room "$1"
  wait_until full_with "$1"
}

# Events are the pod's history, and may stay.
shows_no_wait() {
  local shown
  shown=$(team describe pod "$1" --show-events=false && team get pod "$1" --output yaml) || return
  ! grep -E "$WHY|SchedulingGated|^(Message|Reason|NominatedNodeName):" <<<"$shown"
}

check_smoke_test() { # MODE
  local waiting
  say "$1: a pod past the max waits and says why"
  smoke_test_for "$1" | team apply --filename - >/dev/null
  wait_until full_with 2
  waiting=$(waiting_pod)
  team get pod "$waiting" --no-headers
  team describe pod "$waiting" | grep "$WHY" | tail -n 1
  ours exec deployment/fairweir -- fairweir status | grep smoke-test

  say "$1: it starts when another ends, and no longer says that it waits"
  team delete pod "$(pods_that Running | sed -n 1p)" >/dev/null
  wait_until runs "$waiting"
  wait_until shows_no_wait "$waiting"
  wait_until full_with 2
}

refuses_min_over_max() {
  local said
  ! said=$(team patch elasticquota smoke-test --dry-run=server --type merge --patch '{"spec": {"min": {"cpu": "9"}}}' 2>&1) &&
    echo "$said" && [[ $said == *'"review.fairweir.io" denied'* ]]
}

# A holder's identity begins with its pod's name.
leader() { ours get lease "$1" --output 'jsonpath={.spec.holderIdentity}' | cut -d _ -f 1; }
led_by_another() { [[ $(leader "$1") =~ . && $(leader "$1") != "$2" ]]; }
restarts() { ours get pod "$1" --output 'jsonpath={.status.containerStatuses[?(@.name=="fairweir")].restartCount}'; }
restarted() { (($(restarts "$1") > $2)); }

all_replicas_ready() {
  ours get pods --no-headers |
    awk '{print; split($2, ready, "/")} $3 == "Running" && ready[1] == ready[2] {good++} END {exit !(good == 2 && NR == 2)}'
}

# From the node, since a container's first process ignores a SIGSTOP from inside.
freeze() { # POD
  # shellcheck disable=SC2016
  $ON_NODE sh -c 'for process in $(grep -lszx "HOSTNAME=$0" /proc/[0-9]*/environ | cut -d / -f 3); do
      grep -qzx serve "/proc/$process/cmdline" && kill -STOP "$process" && exit
    done; exit 1' "$1" || die "found no fairweir process of the pod $1"
}

check_failover() { # MODE LEASE
  local pod before began
  say "$1: the leader's pod is deleted"
  pod=$(leader "$2") began=$SECONDS
  ours delete pod "$pod" --wait=false >/dev/null
  wait_until led_by_another "$2" "$pod"
  grow_to 3
  echo "A pod ran $((SECONDS - began)) s later."
  wait_until all_replicas_ready

  say "$1: the leader freezes, and the kubelet restarts it"
  pod=$(leader "$2")
  before=$(restarts "$pod") began=$SECONDS
  freeze "$pod"
  grow_to 4
  echo "A pod ran $((SECONDS - began)) s later."
  wait_until restarted "$pod" "$before"
  wait_until all_replicas_ready
}

# What would change if one of these pods were replaced or restarted.
lives() {
  team get pods "$@" --no-headers --output \
    'custom-columns=UID:.metadata.uid,CONTAINER:.status.containerStatuses[*].containerID,STATE:.status.containerStatuses[*].state,END:.metadata.deletionTimestamp'
}

remember_running() {
  mapfile -t running < <(pods_that Running)
  remembered=$(lives "${running[@]}")
}

check_undisturbed() {
  diff <(echo "$remembered") <(lives "${running[@]}") || die "a running pod was restarted or replaced"
}

# Helm leaves the CRDs, and the Leases and the stored usage are not its own.
nothing_left() {
  local left kinds=(pods deployments jobs services secrets configmaps poddisruptionbudgets serviceaccounts flowschemas
    {,cluster}role{s,bindings} {mutating,validating}webhookconfigurations validatingadmissionpolic{ies,ybindings})
  left=$(kubectl get --all-namespaces --selector '!fairweir.io/usage' --output name "$(IFS=, && echo "${kinds[*]}")") || return
  ! grep fairweir <<<"$left"
}

check_logs() {
  local logs
  logs=$(ours logs --selector app.kubernetes.io/instance=fairweir --container fairweir --tail -1)
  [[ $logs ]] || die "fairweir's log is empty"
  ! grep -A 30 Traceback <<<"$logs" || die "fairweir logged an exception"
}

check_uninstall() { # MODE
  local waiting
  check_logs
  say "$1: uninstalling leaves running pods alone"
  waiting=$(waiting_pod)
  remember_running
  release uninstall
  wait_until nothing_left
  if [[ $1 == gates ]]; then
    say "$1: it releases the gated pod, and new pods are not gated"
    wait_until runs "$waiting"
    wait_until shows_no_wait "$waiting"
    team run afterwards --image "$PAUSE_IMAGE" >/dev/null
    wait_until runs afterwards
  fi
  check_undisturbed
  kubectl delete namespace smoke-test fairweir --timeout 3m >/dev/null
  kubectl delete --filename $CHART/crds >/dev/null
}

check_mode() { # MODE LEASE FLAG...
  say "$1: install"
  install_chart $CHART test --set "mode=$1" "${@:3}"
  check_smoke_test "$1"
  say "$1: the webhook refuses a min over the max"
  wait_until refuses_min_over_max
  check_failover "$1" "$2"
}

check_extender() {
  check_mode extender fairweir --set reviewQuotas=true
  check_uninstall extender
}

burst() { kubectl --namespace burst "$@"; }

# This many pods run and have no message, this many wait and say why, and there is no other.
burst_is() {
  local shown
  shown=$(burst get pods --no-headers --output custom-columns=PHASE:.status.phase,MESSAGE:.status.message) || return
  sort <<<"$shown" | uniq --count
  [[ $(grep -cx 'Running *<none>' <<<"$shown") == "$1" && $(grep -c "^Pending.*$WHY" <<<"$shown") == "$2" ]] &&
    (($(wc -l <<<"$shown") == $1 + $2))
}

# A kubelet that has once seen a pod's status.message may keep it for good. That is a race, so it takes many pods to see.
check_gates() {
  check_mode gates fairweir-gates
  say "gates: of 32 pods that wait, 16 start at once and no longer say that they wait"
  enforced_namespace burst
  smoke_test_for gates | sed 's/smoke-test/burst/; s/replicas: 3/replicas: 32/; s/100m/2m/; s/200m/1m/' | burst apply --filename - >/dev/null
  wait_until burst_is 0 32
  burst patch elasticquota burst --type merge --patch '{"spec": {"max": {"cpu": "32m"}}}' >/dev/null
  wait_until burst_is 16 16
  check_uninstall gates
  wait_until burst_is 32 0
  kubectl delete namespace burst --timeout 3m >/dev/null
}

install_old() { # CHECK
  say "$1: install commit $OLD_COMMIT"
  install_chart "$OLD_SOURCE/$CHART" $OLD_COMMIT
  team apply --filename deploy/smoke-test.yaml >/dev/null
  wait_until full_with 2
  kubectl apply --filename $CHART/crds/quotagroups.yaml --filename $CHART/crds/flavors.yaml >/dev/null
}

upgrade_with() { # VALUES
  remember_running
  release upgrade $CHART --reuse-values --set "$1"
  wait_until all_replicas_ready
  check_undisturbed
}

waits_as() { [[ $(pods_that "$1") ]] && full_with "$2"; } # STATE RUNNING

# The changes of mode are those of docs/install.md.
check_upgrade_extender() {
  install_old upgrade-extender
  say "upgrade-extender: to this chart and image, with the old values"
  upgrade_with image.tag=test
  wait_until full_with 2
  grow_to 3

  say "upgrade-extender: on to gate mode, while a pod waits"
  upgrade_with mode=gates,gates.keepScheduler=false
  team delete pods --field-selector spec.schedulerName=fairweir,spec.nodeName= >/dev/null
  upgrade_with gates.keepScheduler=true
  wait_until waits_as SchedulingGated 3
  grow_to 4

  say "upgrade-extender: and back"
  upgrade_with mode=extender
  wait_until waits_as Pending 4
  grow_to 5
  check_uninstall extender
}

check_upgrade_gates() {
  local waiting
  install_old upgrade-gates
  # A pod that was created with no gate is not judged in gate mode, so none may be waiting.
  waiting=$(waiting_pod)
  set_room 3
  wait_until runs "$waiting"
  say "upgrade-gates: to this chart and image in gate mode, with the old values"
  upgrade_with image.tag=test,mode=gates
  team scale deployment smoke-test --replicas 4 >/dev/null
  wait_until waits_as SchedulingGated 3
  grow_to 4

  say "upgrade-gates: without the scheduler that was kept"
  team scale deployment smoke-test --replicas 4 >/dev/null
  upgrade_with gates.keepScheduler=false
  team run plain --image "$PAUSE_IMAGE" --labels quota.scheduling.koordinator.sh/name=smoke-test --override-type strategic \
    --overrides '{"spec": {"containers": [{"name": "plain", "resources": {"requests": {"cpu": "100m"}}}]}}' >/dev/null
  wait_until waits_as SchedulingGated 4
  check_uninstall gates
}

check_tutorial() {
  say "tutorial: each step of docs/tutorial.md prints what the page shows"
  env IMAGE="$IMAGE" TAG=test python3 -B -m tests.support.tutorial
  wait_until nothing_left
}

show_cluster() {
  kubectl get pods --all-namespaces --output wide
  kubectl get events --all-namespaces --sort-by .metadata.creationTimestamp | tail -n 30
  ours logs --selector app.kubernetes.io/instance=fairweir --all-containers --prefix --tail 30
}

[[ ${1:-} == --validate ]] && validate=true && shift || validate=false
(($#)) || set -- "${CHECKS[@]}"
for check; do
  [[ $check != *' '* && " ${CHECKS[*]} " == *" $check "* ]] || die "there is no check called $check: choose among ${CHECKS[*]}"
done
! $validate || exit 0

: "${OLD_SOURCE:?}" "${ON_NODE:?}"
trap '(($? == 0)) || { set +e; show_cluster; } >&2' EXIT
for check; do "check_${check/-/_}"; done
say "Passed: $*"
