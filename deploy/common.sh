# Shared by the workstation scripts in this folder. They need Debian 12, and keep what they make under build/arm/.
set -euo pipefail
project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
work=$project/build/arm
python=${PYTHON:-python3}
# The tests of what runs on a device: all but those that train or plot.
runtime_tests=(tests/{native,network,format_1,runtime,parts,context,loop,profiling}
    --ignore=tests/{network/test_network_training,parts/test_stages,parts/test_structure,context/test_training,context/test_reports}.py)

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Sets the names that go with arm64 or armv7.
choose_target() {
    target=${1:-}
    case $target in
    arm64) debian_arch=arm64 triple=aarch64-linux-gnu machine=aarch64 qemu=qemu-aarch64 cpu=cortex-a53 ;;
    armv7) debian_arch=armhf triple=arm-linux-gnueabihf machine=armv7l qemu=qemu-arm cpu=cortex-a7 ;;
    *) fail "the target must be arm64 or armv7, not '$target'" ;;
    esac
    root=$work/$target/root
    site=$work/$target/site
}

# Installs those of the Debian packages that this machine lacks.
need_packages() {
    # A newer compiler's C library would not be there on a Pi with Bookworm.
    grep -qsx VERSION_CODENAME=bookworm /etc/os-release || fail "this needs Debian 12; a container will do"
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs the compilers for some targets. On an ARM workstation one of them is its own.
need_compilers() {
    local name packages=(gcc libc6-dev)
    for name; do
        choose_target "$name"
        [[ $debian_arch == "$(dpkg --print-architecture)" ]] || packages+=("gcc-$triple" "libc6-dev-$debian_arch-cross")
    done
    need_packages "${packages[@]}"
}

# apt-get for the chosen target, with a state of its own: this machine's packages are not touched.
target_apt() {
    local state=$work/$target/apt
    local apt=(apt-get -qq -o APT::Architecture="$debian_arch" -o APT::Architectures="$debian_arch"
        -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state/cache"
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 -o Acquire::Languages=none)
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
    touch "$state/status"
    {
        flock 9 # ci-arm makes a root while it builds
        [[ -n $(find "$state" -maxdepth 1 -name updated -mmin -600) ]] || { "${apt[@]}" update && touch "$state/updated"; }
        "${apt[@]}" "$@"
    } 9>"$state/turn"
}

pip_install() {
    "$python" -m pip install -qq --disable-pip-version-check "$@"
}
