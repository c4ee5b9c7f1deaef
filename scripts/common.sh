# Shared by the scripts, which source it. Leaves them in the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD_PACKAGES=(build-essential cmake pkg-config libyaml-dev libhdf5-dev libopenblas-dev
    liblapacke-dev libdeflate-dev liblzf-dev zlib1g-dev libzip-dev libnetcdf-dev libmatio-dev
    libzstd-dev liblz4-dev libblosc-dev libfftw3-dev)

# Installs those of the named Debian packages that are missing, and says which.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. Needed: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    echo "Installing missing packages: ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build FOLDER [CMAKE_OPTION...]
build() {
    cmake -S . -B "$@"
    cmake --build "$1" --parallel "$(nproc)"
}
