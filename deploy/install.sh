#!/bin/bash
# usage: sudo deploy/install.sh [WHEEL] [--service CONFIG.toml] [--camera NAME.toml]...
#
# Installs edge-runtime on Raspberry Pi OS or Debian, beside apt's NumPy, OpenCV, PyAV and picamera2. Run again to upgrade.
#   WHEEL      from deploy/build-wheels. Without one, the checkout around this script is compiled.
#   --service  also runs the camera loop at every boot, with this file for `edge-runtime run --config`.
#   --camera   the same for one of several cameras, as the service edge-runtime@NAME.
here=$(dirname "$(realpath "$0")")
source "$here/paths.sh"
umask 022

wheel='' config='' cameras=()
while (($#)); do
    case $1 in
    -h | --help) sed -n '2,7s/^# \?//p' "$0" && exit ;;
    --service)
        shift
        [[ -f ${1:-} ]] || fail "--service needs a configuration file; '${1:-}' is none"
        config=$(realpath "$1")
        ;;
    --camera)
        shift
        [[ -f ${1:-} ]] || fail "--camera needs a configuration file; '${1:-}' is none"
        name=$(basename "$1" .toml)
        [[ $name =~ ^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$ ]] ||
            fail "$1 gives the camera its name, so call it NAME.toml with letters, digits, - and _ only"
        [[ " ${cameras[*]##*/} " != *" $(basename "$1") "* ]] || fail "two cameras are called $name"
        cameras+=("$(realpath -s "$1")")
        ;;
    *.whl)
        [[ -f $1 ]] || fail "$1: no such file"
        [[ -z $wheel ]] || fail "give one wheel: aarch64 for a 64-bit system, armv7l for a 32-bit one"
        wheel=$(realpath "$1")
        ;;
    *) fail "'$1' is neither a wheel nor an option; see --help" ;;
    esac
    shift
done
((EUID == 0)) || fail "run this with sudo"
command -v apt-get >/dev/null || fail "this is for Raspberry Pi OS and Debian; elsewhere use pip install ."
[[ ! -e $prefix || -f $prefix/pyvenv.cfg ]] || fail "$prefix holds something else, such as a checkout: move it first"
from_source=false
[[ -n $wheel || ! -f $here/../setup.py ]] || from_source=true
[[ -n $wheel || -x $prefix/bin/edge-runtime ]] || $from_source || fail "give a wheel, or run this from a checkout"

pip() {
    "$prefix/bin/python" -m pip --quiet --disable-pip-version-check --no-cache-dir "$@"
}

# Packages that are there already keep their versions.
install_system_packages() {
    local package missing=() wanted=(python3-venv python3-numpy python3-opencv python3-pil python3-av)
    ! $from_source || wanted+=(gcc libc6-dev python3-dev)
    [[ -z $config${cameras[*]} ]] || wanted+=(systemd)
    [[ -z $(apt-cache pkgnames python3-picamera2) ]] || wanted+=(python3-picamera2)
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing from apt: ${missing[*]}"
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
}

make_environment() {
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "this needs Python 3.11 or later, as in Raspberry Pi OS Bookworm"
    /usr/bin/python3 -m venv --system-site-packages "$prefix"
    # Nor may a later pip install in here bring another NumPy: picamera2 would stop importing.
    /usr/bin/python3 -I -c 'import numpy; print(f"numpy=={numpy.__version__}")' >"$prefix/constraints.txt"
    printf '[install]\nconstraint = %s\n' "$prefix/constraints.txt" >"$prefix/pip.conf"
}

# In a copy, so that root leaves no files in the checkout; under /var/tmp, since /tmp may be memory.
build_wheel() {
    scratch=$(mktemp -d -p /var/tmp)
    trap 'rm -rf "$scratch"' EXIT
    tar -C "$here/.." --exclude '*.so' --exclude __pycache__ -c \
        LICENSE MANIFEST.in README.md pyproject.toml setup.py cython_ext edge_runtime export | tar -x -C "$scratch"
    echo "Compiling; this takes some minutes."
    # One compiler for each 400 MB, so that a Zero 2 does not run out.
    EDGE_BUILD_JOBS=$(awk '/^MemTotal/ { print ($2 < 800000 ? 1 : int($2 / 400000)) }' /proc/meminfo) TMPDIR=$scratch \
        pip wheel --no-deps --wheel-dir "$scratch/dist" "$scratch"
    wheel=$(echo "$scratch"/dist/*.whl)
}

install_runtime() {
    pip install --no-deps --force-reinstall "$wheel" ||
        fail "pip refused the wheel; this system is $(dpkg --print-architecture) (arm64 takes aarch64, armhf takes armv7l)"
    # Bookworm's paho-mqtt is too old. It is plain Python, and needs nothing else.
    pip install --no-deps 'paho-mqtt>=2' || echo "warning: paho-mqtt was not installed, so --mqtt will not work" >&2
    ln -sfn "$prefix/bin/edge-runtime" "$launcher"
    "$prefix/bin/python" -I -c '
import av, cv2, numpy, edge_runtime
detector = edge_runtime.load("faces")
detector.detect(numpy.random.default_rng(0).integers(0, 256, (120, 160, 3), "uint8"))
print(f"Installed edge-runtime {edge_runtime.__version__} ({detector.back_end})",
      f"beside NumPy {numpy.__version__}, OpenCV {cv2.__version__} and PyAV {av.__version__}.")'
}

# Arguments: the service's name, its configuration, where that goes, and its working folder.
install_service() {
    local service=$1 config=$2 installed=$3 folder=$4 model
    model=$("$prefix/bin/python" -I "$here/check_config.py" "$config") || fail "$service was left as it was"
    [[ /$model/ != */../* ]] || fail "$model: put the model beside $config, or give its whole path"
    id "$account" &>/dev/null || useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin "$account"
    install -d -o "$account" -g "$account" "$state" "$folder"
    if [[ $model == /* ]]; then
        runuser -u "$account" -- test -r "$model" ||
            fail "the service may not read $model: put it beside $config and give its name alone, and it is copied"
    elif [[ -n $model && ! $(dirname "$config")/$model -ef $folder/$model ]]; then
        install -D -C --backup=numbered -m 644 "$(dirname "$config")/$model" "$folder/$model"
    fi
    # It may hold passwords. One that it replaces is kept, as config.toml.~1~.
    [[ $config -ef $installed ]] ||
        install -D -C --backup=numbered -m 640 -g "$account" "$config" "$installed"
    local file=$unit
    [[ $service != *@* ]] || file=$template
    install -m 644 "$here/${file##*/}" "$file"
    systemctl --quiet enable "$service"
    configured+=("$service")
    echo "$service is enabled. Its settings: $installed. Its log: journalctl -fu $service"
}

install_system_packages
make_environment
! $from_source || build_wheel
[[ -z $wheel ]] || install_runtime
configured=()
[[ -z $config ]] || install_service edge-runtime "$config" "$settings/config.toml" "$state"
for file in "${cameras[@]}"; do
    name=$(basename "$file" .toml)
    install_service "edge-runtime@$name" "$file" "$settings/cameras/$name.toml" "$state/cameras/$name"
done
if [[ -f $unit || -f $template ]] && systemd_is_running; then
    systemctl daemon-reload
    [[ ! -f $unit ]] || systemctl try-restart edge-runtime
    [[ ! -f $template ]] || systemctl try-restart 'edge-runtime@*.service'
    ((${#configured[@]} == 0)) || systemctl start "${configured[@]}"
fi
