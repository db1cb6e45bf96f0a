#!/bin/bash
# What deploy/test-install runs inside its throw-away Debian root.
set -euo pipefail
[[ -e /complete && -d /checkout ]] || { echo "run deploy/test-install instead" >&2; exit 1; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
deploy=/checkout/deploy
python=/opt/edge-runtime/bin/python
step() { echo "== $*"; }
refuses() {
    local expected=$1 output
    shift
    if output=$("$@" 2>&1); then return 1; fi
    grep -- "$expected" <<<"$output"
}
libraries() { "$1" -I -c 'import cv2, numpy; print(numpy.__version__, numpy.__file__, cv2.__version__, cv2.__file__)'; }
packages() { dpkg-query -W python3-numpy python3-opencv; dpkg --verify python3-numpy python3-opencv; }

step "a system with apt's NumPy and OpenCV"
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/throw-away
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends python3-numpy python3-opencv >/dev/null
"$deploy/uninstall.sh" --purge
before=$(libraries /usr/bin/python3; packages)
echo "$before"

step "install from source"
"$deploy/install.sh"
[[ ! -e /checkout/build && $(libraries $python; packages) == "$before" ]]

step "detect and profile"
mkdir -p /root/door
cd /root/door
cp /checkout/tests/deploy/four_stages.edge signs.edge
$python "$deploy/same_detections.py" check /srv/scenes
edge-runtime detect signs.edge /srv/scenes/0.png --json | grep '"label"'
edge-runtime detect faces /srv/scenes/0.png
edge-runtime profile faces --seconds 0.5 --html profile.html | grep 'whole frame'
refuses 'numpy' $python -m pip install --quiet 'numpy>=2'

step "install from a wheel, twice, with the service"
$python - <<'END'
import importlib.metadata, sysconfig, zipfile
installed = importlib.metadata.distribution("edge-runtime")
tag = installed.read_text("WHEEL").split("Tag: ")[1].split()[0]
with zipfile.ZipFile(f"edge_runtime-{installed.version}-{tag}.whl", "w") as wheel:
    for file in installed.files:
        if file.parts[0] != ".." and file.suffix != ".pyc":
            wheel.write(file.locate(), str(file))
END
wheel=$(echo ./*.whl)
"$deploy/uninstall.sh"
printf 'model = "signs.edge"\nsource = "/srv/scenes"\njsonl = "frames.jsonl"\n' >door.toml
for _ in 1 2; do "$deploy/install.sh" "$wheel" --service door.toml; done
[[ $(libraries $python; packages) == "$before" && $(ls /etc/edge-runtime) == config.toml ]]
[[ $(stat -c '%a %G' /etc/edge-runtime/config.toml) == '640 edge-runtime' ]]
[[ $(systemctl is-enabled edge-runtime) == enabled ]]
verdict=$(systemd-analyze verify /etc/systemd/system/edge-runtime.service 2>&1)
[[ -z $verdict ]]

step "the unit's command, as the unit's user, says that it is ready and alive"
$python - <<'END'
import configparser, os, socket, subprocess
unit = configparser.ConfigParser()
unit.read("/etc/systemd/system/edge-runtime.service")
service = unit["Service"]
address = f"edge-runtime-test-{os.urandom(4).hex()}"
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
    manager.bind(f"\0{address}")
    manager.settimeout(1)
    subprocess.run(
        service["ExecStart"].split(), check=True, cwd=service["WorkingDirectory"], user=service["User"],
        group=service["User"], extra_groups=[service["SupplementaryGroups"]], stdout=subprocess.DEVNULL,
        env={"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": f"{service['WatchdogSec']}000000"},
    )
    assert [manager.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
END
grep -q '"label"' /var/lib/edge-runtime/frames.jsonl

step "two more cameras, each with its own settings and folder, beside the service"
cp door.toml gate.toml
printf 'model = "faces"\nsource = "1"\n' >yard.toml
"$deploy/install.sh" "$wheel" --camera gate.toml --camera yard.toml
for service in edge-runtime{,@gate,@yard}; do [[ $(systemctl is-enabled $service) == enabled ]]; done
verdict=$(systemd-analyze verify edge-runtime@gate.service 2>&1)
[[ -z $verdict && $(stat -c '%a %G' /etc/edge-runtime/cameras/yard.toml) == '640 edge-runtime' ]]
(cd /var/lib/edge-runtime/cameras/gate &&
    runuser -u edge-runtime -- edge-runtime run --config /etc/edge-runtime/cameras/gate.toml --record out.mp4 >/dev/null)
grep -q '"label"' /var/lib/edge-runtime/cameras/gate/frames.jsonl
[[ -s /var/lib/edge-runtime/cameras/gate/out.mp4 ]]

step "mistakes leave the install as it was"
cp "$wheel" edge_runtime-0-cp311-abi3-linux_sparc.whl
refuses 'pip refused' "$deploy/install.sh" edge_runtime-0-cp311-abi3-linux_sparc.whl
printf 'model = "faces"\nsuorce = "0"\n' >slip.toml
refuses "did you mean 'source'" "$deploy/install.sh" "$wheel" --service slip.toml
printf 'model = "/root/door/signs.edge"\nsource = "0"\n' >private.toml
refuses 'may not read' "$deploy/install.sh" "$wheel" --service private.toml
cmp door.toml /etc/edge-runtime/config.toml

step "uninstall keeps the user's files until it is told to purge"
"$deploy/uninstall.sh"
[[ ! -e /opt/edge-runtime && ! -L /usr/local/bin/edge-runtime && -z $(find /etc/systemd -name 'edge-runtime*') ]]
[[ -f /etc/edge-runtime/config.toml && -f /var/lib/edge-runtime/frames.jsonl ]]
"$deploy/uninstall.sh" --purge
[[ ! -e /etc/edge-runtime && ! -e /var/lib/edge-runtime && -z $(getent passwd edge-runtime) ]]
[[ $(libraries /usr/bin/python3; packages) == "$before" ]]
step "all passed"
