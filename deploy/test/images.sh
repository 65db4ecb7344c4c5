#!/usr/bin/env bash
# Builds the test node's images into $NODE_DIR/images, with no Docker and no registry. node-test.sh runs it as root,
# in mount and process namespaces of its own. What an earlier run left in $NODE_DIR is used again.
set -euo pipefail
source "$(dirname "$0")/common.sh"
(($$ == 1)) || die "this script mounts over system directories, so only node-test.sh may run it"
cd "${NODE_DIR:?}"
tools=$PWD/tools

# Unpacked, so that nothing is installed on the machine.
unpack_tools() {
  say "Unpacking containerd, runc and buildah"
  rm -rf debs && mkdir debs
  (cd debs && apt-get download -qq -o APT::Sandbox::User=root containerd runc containernetworking-plugins \
    buildah debootstrap libgpgme11 libsubid4 golang-github-containers-common) ||
    die "apt-get could not download them: run apt-get update"
  for package in debs/*.deb; do dpkg --extract "$package" debs/all; done
  mv debs/all "$tools"
  rm -rf debs
}

prepare_buildah() {
  rm -rf build/scratch && mkdir -p build/scratch/{lib,tmp,etc,etc-work} images
  local scratch=$PWD/build/scratch libraries=/usr/lib/x86_64-linux-gnu
  mount -t tmpfs tmpfs /run
  mount --bind "$scratch/lib" /var/lib
  # buildah makes a lock file in /etc/cni.
  mount -t overlay overlay -o "lowerdir=/etc,upperdir=$scratch/etc,workdir=$scratch/etc-work" /etc
  # It starts itself again with an empty environment, so LD_LIBRARY_PATH would not do.
  mount -t overlay overlay -o "ro,lowerdir=$libraries:$tools$libraries" $libraries
  export TMPDIR=$scratch/tmp BUILDAH_ISOLATION=chroot
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$scratch/policy.json"
  policy=--signature-policy=$scratch/policy.json
}

buildah() { "$tools/usr/bin/buildah" --root "$NODE_DIR/build/store" --runroot /run/buildah --storage-driver overlay "$@"; }

# An archive appears whole or not at all.
save() { # NAME FILE
  buildah push --quiet "$policy" "$1" "docker-archive:$TMPDIR/$2.tar:$1"
  mv "$TMPDIR/$2.tar" images/
}

build_base() {
  say "Making a Debian base image with Python"
  local root=$TMPDIR/base container
  DEBOOTSTRAP_DIR=$tools/usr/share/debootstrap "$tools/usr/sbin/debootstrap" --variant=minbase \
    --include=python3,python3-venv,ca-certificates bookworm "$root" >"$TMPDIR/log" 2>&1 ||
    die "debootstrap failed:"$'\n'"$(tail "$TMPDIR/log")"
  rm -rf --one-file-system "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* \
    "$root"/usr/share/{doc,man,locale} "${root:?}"/dev/*
  container=$(buildah from "$policy" scratch)
  buildah copy --quiet "$container" "$root" /
  buildah commit --quiet "$policy" --rm "$container" localhost/base >/dev/null
}

build_pause() {
  local container
  gcc -Os -static -o "$TMPDIR/pause" src/deploy/test/pause.c
  container=$(buildah from "$policy" scratch)
  buildah copy --quiet "$container" "$TMPDIR/pause" /pause
  buildah config --entrypoint '["/pause"]' --user 65535:65535 "$container"
  buildah commit --quiet "$policy" --rm "$container" "$PAUSE_IMAGE" >/dev/null
  save "$PAUSE_IMAGE" pause
}

build_scheduler() {
  local container name
  name=$SCHEDULER_REPOSITORY:$(bin/kube-scheduler --version | grep -oE 'v[0-9]+\.[0-9]+\.[0-9]+')
  container=$(buildah from "$policy" scratch)
  buildah copy --quiet "$container" bin/kube-scheduler /usr/local/bin/
  # ldd calls the program static, but it needs the loader.
  buildah copy --quiet "$container" "$(readlink -f /lib64/ld-linux-x86-64.so.2)" /lib64/ld-linux-x86-64.so.2
  buildah config --env PATH=/usr/local/bin "$container"
  buildah commit --quiet "$policy" --rm "$container" "$name" >/dev/null
  save "$name" scheduler
}

# pip trusts the authorities that this machine does.
build() { # SOURCE NAME FLAG...
  printf '[global]\ncert = /run/ca.crt\ntimeout = 180\n' >"$TMPDIR/pip.conf"
  buildah build "$policy" --layers --pull-never --build-arg BASE=localhost/base --secret "id=pip,src=$TMPDIR/pip.conf" \
    --volume /etc/ssl/certs/ca-certificates.crt:/run/ca.crt:ro --tag "$2" "${@:3}" "$1" >"$TMPDIR/log" 2>&1 ||
    die "the build failed:"$'\n'"$(tail -n 30 "$TMPDIR/log")"
}

build_fairweir() { # SOURCE TAG
  say "Building $IMAGE:$2"
  build "$1" "$IMAGE:$2"
  save "$IMAGE:$2" "fairweir-$2"
}

[[ -d $tools ]] || unpack_tools
prepare_buildah
buildah inspect --type image localhost/base >/dev/null 2>&1 || build_base
build_pause
build_scheduler
[[ -f images/fairweir-$OLD_COMMIT.tar ]] || build_fairweir old "$OLD_COMMIT"
build_fairweir src test
# The cache keeps only what has a name. This one keeps the layer with the dependencies.
build src localhost/build-stage --target build
buildah rmi --prune >/dev/null
rm -rf --one-file-system "${TMPDIR:?}"/*
