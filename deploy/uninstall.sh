#!/bin/bash
# usage: sudo deploy/uninstall.sh [--purge]
#
# Removes the runtime and its services. apt's packages stay.
#   --purge  also removes the services' user, settings, model, totals and recordings.
source "$(dirname "$(realpath "$0")")/paths.sh"
case $* in
-h | --help) sed -n '2,5s/^# \?//p' "$0" && exit ;;
'' | --purge) ;;
*) fail "the only option is --purge" ;;
esac
((EUID == 0)) || fail "run this with sudo"

if [[ -f $unit ]]; then
    ! systemd_is_running || systemctl stop edge-runtime
    systemctl --quiet disable edge-runtime
    rm "$unit"
fi
if [[ -f $template ]]; then
    ! systemd_is_running || systemctl stop 'edge-runtime@*.service'
    systemctl --quiet disable edge-runtime@.service # every instance
    rm "$template"
fi
! systemd_is_running || systemctl daemon-reload
[[ $(readlink "$launcher") != "$prefix"/* ]] || rm "$launcher"
[[ ! -f $prefix/pyvenv.cfg ]] || rm -rf "$prefix"
if (($#)); then
    rm -rf "$settings" "$state"
    ! id "$account" &>/dev/null || userdel "$account"
elif [[ -d $settings || -d $state ]]; then
    echo "$settings and $state are kept; --purge removes them."
fi
echo "edge-runtime is removed."
