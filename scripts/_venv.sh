# Sourced by the other scripts. `install [EXTRAS]` makes .venv and installs the checkout into it,
# and does nothing while setup.cfg and constraints.txt are as they were at the last install.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

install() {
    local stamp=$venv/.installed-${1:-base} wanted
    wanted="$root $(cat "$root/setup.cfg" "$root/constraints.txt" | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing hcs_torch${1:+[$1]} into $venv" >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv" || return
    "$venv/bin/python" -m pip install --quiet --constraint "$root/constraints.txt" \
        --editable "$root${1:+[$1]}" >&2 || return
    echo "$wanted" >"$stamp"
}

debian() { # PROGRAM PACKAGE ...: installs the packages if the program is missing, as root on Debian
    command -v "$1" >/dev/null || ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ] && return
    echo "Installing ${*:2} for the tests" >&2
    local apt=(apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
    { "${apt[@]}" update && DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y "${@:2}"; } >/dev/null ||
        echo "Could not install ${*:2}" >&2
}
