#!/bin/sh
# Installs the software OpenCL and Vulkan drivers that the tests and benchmarks use, on Debian. Running it again changes nothing.
#
# PoCL and Oclgrind come from Debian. Intel's CPU runtime is proprietary and large, so it goes into .drivers/.
# So does lavapipe, from conda-forge through micromamba: Debian's is too old, and cuts long loops short.
# Afterwards, `. .drivers/env.sh` makes all but Oclgrind visible, and tells the tests where that is.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
drivers=$root/.drivers
python=${PYTHON:-$root/.venv/bin/python}
debian_packages="pocl-opencl-icd oclgrind binutils libvulkan1"
# For the tests of Level Zero and SPIR-V: the loader, Intel's GPU driver with ocloc, and what the mock driver is built from.
debian_packages="$debian_packages libze-dev intel-opencl-icd ocl-icd-libopencl1 opencl-c-headers spirv-tools glslang-tools g++"
lavapipe_package="mesa-lavapipe=26.2"
rocm_package="hip-runtime-amd=6.3"
intel_packages="intel-opencl-rt==2026.2.* intel-cmplr-lib-rt==2026.2.*"

. "$root/tools/debian.sh"
install_debian $debian_packages

# The stamp is written last, so an install that was cut short starts again.
if [ "$(cat "$drivers/intel/installed" 2>/dev/null)" != "$intel_packages" ]; then
    rm -rf "$drivers/intel"
    (set -f && "$python" -m pip install --quiet --ignore-installed --prefix "$drivers/intel" $intel_packages)
    echo "$intel_packages" > "$drivers/intel/installed"
fi

if [ "$(cat "$drivers/lavapipe/installed" 2>/dev/null)" != "$lavapipe_package" ]; then
    command -v micromamba > /dev/null || { echo "Install micromamba, which fetches lavapipe" >&2; exit 1; }
    rm -rf "$drivers/lavapipe"
    micromamba create --yes --quiet --prefix "$drivers/lavapipe" --channel conda-forge "$lavapipe_package"
    echo "$lavapipe_package" > "$drivers/lavapipe/installed"
fi

# hiprtc, for the HIP mock driver. conda-forge has no HIP headers, so Debian's are unpacked there, without their runtime.
if [ "$(cat "$drivers/rocm/installed" 2>/dev/null)" != "$rocm_package" ]; then
    rm -rf "$drivers/rocm"
    micromamba create --yes --quiet --prefix "$drivers/rocm" --channel conda-forge "$rocm_package"
    as_root apt-get update -qq
    (cd "$drivers/rocm" && apt-get download -qq libamdhip64-dev && dpkg-deb --extract libamdhip64-dev_*.deb debian)
    mv "$drivers/rocm/debian/usr/include/hip" "$drivers/rocm/include/"
    echo "$rocm_package" > "$drivers/rocm/installed"
fi

# Oclgrind has a folder to itself: it is far too slow to be among the devices of every test.
mkdir -p "$drivers/vendors" "$drivers/oclgrind"
cp /etc/OpenCL/vendors/pocl.icd "$drivers/vendors/pocl.icd"
echo "$drivers/intel/lib/libintelocl.so" > "$drivers/vendors/intel.icd"
find /usr/lib -name liboclgrind-rt-icd.so -print -quit > "$drivers/oclgrind/oclgrind.icd"

quoted=$(printf %s "$drivers" | sed "s/'/'\\\\''/g")
cat > "$drivers/env.sh" <<END
export OCL_ICD_VENDORS='$quoted/vendors'
export MANYCORE_TEST_OCLGRIND='$quoted/oclgrind'
export MANYCORE_TEST_ROCM='$quoted/rocm'
export VK_ICD_FILENAMES='$quoted/lavapipe/share/vulkan/icd.d/lvp_icd.$(uname -m).json'
END
echo "The drivers are ready: . $drivers/env.sh"
