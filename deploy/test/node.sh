#!/usr/bin/env bash
# A one-node Kubernetes with a real kubelet, in namespaces of its own. node-test.sh fills $NODE_DIR and runs the copy there.
#   node.sh up           start the node, and import the images
#   node.sh in COMMAND   run kubectl, helm, ctr or anything else inside
#   node.sh down         stop everything
# Start it as root, who writes the id map. The node runs as the 65,536 unprivileged ids from $BASE_ID.
set -euo pipefail
self=$(readlink -f "$0")
source "$(dirname "$self")/common.sh"
: "${NODE_DIR:?}"
state=$NODE_DIR/state tools=$NODE_DIR/tools
BASE_ID=300000 API=10.96.0.1 NODE_IP=10.200.0.1
clean_env=(env -i "PATH=$NODE_DIR/bin:$tools/usr/bin:$tools/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
  "HOME=$state/home" "TMPDIR=$state/tmp" "KUBECONFIG=$state/admin.conf" "NODE_DIR=$NODE_DIR")

write_kubeconfig() { # NAME USER GROUP
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,$3" >>"$state/tokens.csv"
  cat >"$state/$1.conf" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$API", certificate-authority: $state/tls.crt}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
}

configure() {
  mkdir -p "$state"/{home,tmp,lib,log,cni} "$state"/hosts/{_default,"${IMAGE%%/*}","${PAUSE_IMAGE%%/*}","${SCHEDULER_REPOSITORY%%/*}"}
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /O=system:masters/CN=test \
    -addext "subjectAltName=IP:$API,IP:$NODE_IP" -keyout "$state/tls.key" -out "$state/tls.crt" 2>/dev/null
  openssl ecparam -name prime256v1 -genkey -noout -out "$state/sa.key"
  write_kubeconfig admin admin system:masters
  write_kubeconfig kubelet system:node:node1 system:nodes
  # No pulls: the network has no way out, and every registry is a closed port inside it.
  for host in "$state"/hosts/*; do echo 'server = "http://127.0.0.1:1"' >"$host/hosts.toml"; done
  : >"$state/resolv.conf"
  cat >"$state/cni/10-pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
  cat >"$state/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE_IMAGE"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = {bin_dir = "$tools/usr/lib/cni", conf_dir = "$state/cni"}
  registry = {config_path = "$state/hosts"}
END
  cat >"$state/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
authentication: {x509: {clientCAFile: $state/tls.crt}}
tlsCertFile: $state/tls.crt
tlsPrivateKeyFile: $state/tls.key
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
localStorageCapacityIsolation: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
END
}

# This namespace's view of the cgroups, for the kubelet to read. Nothing is written to them.
mount_cgroups() {
  local controllers controller
  controllers=$(awk '$3 == "cgroup" && $4 !~ /name=/ {sub(".*/", "", $2); print $2}' /proc/mounts)
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in $controllers; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
    mount -o remount,bind,ro "/sys/fs/cgroup/$controller"
  done
}

start() { "$@" >"$state/log/$1.log" 2>&1 </dev/null & }

# Process 1 of the node. When it ends, the kernel ends every process and mount inside.
init() {
  (($$ == 1)) || die "only up runs init"
  trap exit TERM
  hostname node1
  mount -t tmpfs tmpfs /run
  mount --bind "$state/lib" /var/lib
  mount --bind "$state/log" /var/log
  mount --bind "$state/resolv.conf" /etc/resolv.conf
  mount_cgroups
  mount --make-rshared /
  # There is no kube-proxy. So the API server listens on the kubernetes Service's own address, and with
  # --enable-aggregator-routing it calls a webhook at one of its Service's endpoints.
  ip link set lo up
  ip addr add $API/32 dev lo
  ip addr add $NODE_IP/32 dev lo
  start etcd --data-dir "$state/etcd" --unsafe-no-fsync \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  start containerd --config "$state/containerd.toml"
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address $NODE_IP \
    --tls-cert-file "$state/tls.crt" --tls-private-key-file "$state/tls.key" --token-auth-file "$state/tokens.csv" \
    --authorization-mode Node,RBAC --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://$API \
    --service-account-key-file "$state/sa.key" --service-account-signing-key-file "$state/sa.key" \
    --kubelet-client-certificate "$state/tls.crt" --kubelet-client-key "$state/tls.key" \
    --kubelet-preferred-address-types InternalIP --enable-aggregator-routing
  wait_until curl --silent --show-error --fail --cacert "$state/tls.crt" https://$API/readyz
  start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --root-ca-file "$state/tls.crt" --service-account-private-key-file "$state/sa.key" \
    --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins
  start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0
  start kubelet --config "$state/kubelet.yaml" --kubeconfig "$state/kubelet.conf" --node-ip $NODE_IP
  while :; do sleep 3600 & wait $! || :; done
}

# Fails if the recorded process has ended, or its number is now another's.
init_pid() {
  local parent
  parent=$(cat "$NODE_DIR/node.pid") && grep -qaF "$self" "/proc/$parent/cmdline" &&
    tr -d ' ' <"/proc/$parent/task/$parent/children" | grep .
}

inside() {
  local pid
  pid=$(init_pid 2>/dev/null) || die "the node is not running"
  nsenter --target "$pid" --user --mount --net --pid --uts --ipc --cgroup --wdns="$NODE_DIR/src" "${clean_env[@]}" "$@"
}

ended() { [[ ! -e /proc/$1 ]]; }
left_my_user_namespace() { [[ $(readlink "/proc/$1/ns/user") != "$(readlink /proc/self/ns/user)" ]]; }
ready_or_ended() { ended "$1" || inside kubectl wait node/node1 --for=condition=Ready; }

up() {
  local pid archive
  down
  mkdir -m 700 "$state"
  configure
  chown -R "$BASE_ID:$BASE_ID" "$state"
  # Never map root to root: the kubelet would then set vm.overcommit_memory and kernel.panic for the whole machine.
  # shellcheck disable=SC2016
  "${clean_env[@]}" setsid setpriv --reuid "$BASE_ID" --regid "$BASE_ID" --clear-groups unshare --user bash -c \
    'until grep -q . /proc/self/uid_map; do sleep .1; done
     exec unshare --mount --net --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$0" init' "$self" \
    >"$state/log/init.log" 2>&1 </dev/null &
  pid=$!
  echo $pid >"$NODE_DIR/node.pid"
  wait_until left_my_user_namespace $pid
  if ! { echo "0 $BASE_ID 65536" >/proc/$pid/gid_map && echo "0 $BASE_ID 65536" >/proc/$pid/uid_map; }; then
    kill $pid 2>/dev/null || :
    die "this machine refused a user namespace: $(cat "$state/log/init.log")"
  fi
  wait_until ready_or_ended $pid
  ! ended $pid || die "the node ended as it started: $(cat "$state/log/init.log")"
  wait_until inside kubectl get serviceaccount default
  for archive in "$NODE_DIR"/images/*.tar; do inside ctr --namespace k8s.io images import - <"$archive" >/dev/null; done
}

down() {
  local pid
  if pid=$(init_pid 2>/dev/null); then
    kill -KILL "$pid"
    wait_until ended "$pid"
  fi
  rm -rf "$NODE_DIR/node.pid" "$state"
}

case ${1:-} in
  up | down | init) "$1" ;;
  in) inside "${@:2}" ;;
  *) die "usage: node.sh up | in COMMAND | down" ;;
esac
