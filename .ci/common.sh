# shellcheck shell=bash
# Sourced by every script here. Moves to the checkout's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
scratch=$root/build/ci
export PIP_DISABLE_PIP_VERSION_CHECK=1

fail() {
    echo "error: $*" >&2
    exit 1
}

# Installs those of the named Debian packages that are missing.
need_debian_packages() {
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy "${missing[@]}"
}

# Copies the working tree's sources, with their times, to a folder.
copy_sources() {
    mkdir -p "$1"
    git ls-files --cached --others --exclude-standard | sort | comm -23 - <(git ls-files --deleted | sort) |
        tar --create --format=posix --files-from=- | tar --extract --directory="$1"
}

# Moves to the named copy of the working tree. Its build and its environment stay from the last time.
enter_copy() {
    local copy=$scratch/$1
    mkdir -p "$copy/build"
    find "$copy" -mindepth 1 -maxdepth 1 ! -name build ! -name .venv -exec rm -rf {} +
    copy_sources "$copy"
    # The generated C is the same for every compiler, Python and processor.
    if [[ -d build/cython ]]; then cp -au build/cython "$copy/build"; fi
    cd "$copy"
}

# The same, but it starts from the checkout's compiled core, for a check that changes a module or two.
enter_built_copy() {
    make build .venv/has-test
    rm -rf "${scratch:?}/$1"
    enter_copy "$1"
    cp -a "$root"/build/{lib,temp}.* build
    cp -a build/lib.*/hcnn/_core hcnn
}

# Moves to an empty folder outside the checkout, which goes when the script ends.
enter_temporary_folder() {
    temporary=$(mktemp -d)
    trap 'rm -rf "$temporary"' EXIT
    cd "$temporary"
}

# Installs a requirement into ./venv, a new environment.
install_cleanly() {
    "${PYTHON:-python3}" -m venv venv
    venv/bin/pip install --quiet "$1"
}
