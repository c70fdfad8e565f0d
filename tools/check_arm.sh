#!/bin/sh
# Runs `manycore check cpu` on an emulated AArch64 processor, on Debian for x86-64. Its arguments go to that command.
#
# The first run installs QEMU and a cross compiler, and unpacks Debian's Python for arm64 into .drivers/arm.
# QEMU shows neither Arm's speed nor its weaker order of memory.
set -eu

cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
arm=$PWD/.drivers/arm
. tools/debian.sh
install_debian qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross

version=$(apt-cache depends python3 | sed -n 's/.*Depends: python\(3\.[0-9]*\)$/\1/p')
wheels=$("$python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')

if [ "$(cat "$arm/installed" 2>/dev/null)" != "$version $wheels" ]; then
    rm -rf "$arm"
    mkdir -p "$arm/apt/lists/partial" "$arm/apt/archives/partial"
    touch "$arm/apt/status"
    # apt gets a state of its own, so that the machine's packages stay as they are.
    arm_apt() {
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
            -o Dir::State="$arm/apt" -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt" "$@"
    }
    arm_apt update
    arm_apt install --download-only --no-install-recommends -y "python$version" "libpython$version-dev" libstdc++6
    for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$arm/root"; done
    (set -f && "$python" -m pip install --quiet --target "$arm/wheels" --only-binary=:all: --python-version "$version" \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 $wheels)
    echo "$version $wheels" > "$arm/installed"
fi

rm -rf "$arm/src"
cp -r src "$arm/src"
rm -f "$arm"/src/manycore/_native/*.so
for folder in native/*/; do
    ls "$folder"*.c > /dev/null 2>&1 || continue
    aarch64-linux-gnu-gcc -shared -fPIC -O2 -fvisibility=hidden -Inative/include -I"$arm/wheels/numpy/_core/include" \
        -I"$arm/root/usr/include/python$version" -idirafter "$arm/root/usr/include" \
        "$folder"*.c -o "$arm/src/manycore/_native/$(basename "$folder").so"
done

# Python takes this script for its executable, so that the processes which it starts are emulated too.
cat > "$arm/python" <<END
#!/bin/sh
arm=\$(dirname "\$0")
export PYTHONHOME="\$arm/root/usr" PYTHONPATH="\$arm/src:\$arm/wheels"
exec qemu-aarch64 -cpu neoverse-n1 -L "\$arm/root" -0 "\$0" "\$arm/root/usr/bin/python$version" "\$@"
END
chmod +x "$arm/python"
# Without this, Python would compile its modules under emulation. The cases are left out, since a kernel is checked
# against its bytecode, which may differ between releases of Python.
"$python" -m compileall -q -x /conformance/ "$arm/src"
# llvmlite doesn't test its linker, which once read memory that it had not set on AArch64. So fresh and freed memory is
# filled with junk.
export MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0
exec "$arm/python" -m manycore check cpu "$@"
