# Where an install lives. The units name the same places.
set -euo pipefail
prefix=/opt/edge-runtime
launcher=/usr/local/bin/edge-runtime
unit=/etc/systemd/system/edge-runtime.service
template=/etc/systemd/system/edge-runtime@.service
settings=/etc/edge-runtime
state=/var/lib/edge-runtime
account=edge-runtime

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# False in a chroot or a container, where a unit can be enabled but not started.
systemd_is_running() {
    [[ -d /run/systemd/system ]]
}
