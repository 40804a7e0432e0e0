# What the scripts for other platforms share. All that they make goes in build/.

tools="$PWD/build/tools/bin"
if [ ! -x "$tools/uv" ]; then
  python3 -m venv build/tools
  "$tools/pip" install --quiet uv wheel
fi

# Arguments: a folder's name, and conda's name for the platform. It sets `work` and `python`.
open_target() {
  work="$PWD/build/$1"
  python="$work/python"
  if [ ! -d "$python" ]; then
    CONDA_OVERRIDE_GLIBC=2.36 CONDA_OVERRIDE_OSX=13 CONDA_OVERRIDE_WIN=10 \
      micromamba create --quiet --yes --prefix "$python" --platform "$2" -c conda-forge python=3.11
  fi
}

# Arguments: the wheel's platform tag, and then definitions for CMake. It sets `wheel`.
build_wheel() {
  local definitions=("${@:2}")
  rm -rf "$work/dist"
  "$tools/pip" wheel --quiet --no-deps --wheel-dir "$work/dist" . -C "build-dir=$work/cmake" \
    -C install.strip=false "${definitions[@]/#/-Ccmake.define.}"
  wheel="$work/dist/$("$tools/wheel" tags --remove --platform-tag "$1" "$work"/dist/*.whl)"
}

# Arguments: uv's name for the platform, the site-packages folder, and the extra to install.
install_packages() {
  "$tools/uv" pip install --quiet --python-platform "$1" --python-version 3.11 --target "$2" \
    --reinstall-package fastreg-linear "fastreg-linear[$3] @ $wheel"
}

# Moves to a copy of the tests, beside which no source can shadow the installed wheel.
copy_tests() {
  rm -rf "$work/checkout"
  mkdir "$work/checkout"
  cp -r tests docs examples src README.md CONTRIBUTING.md pyproject.toml "$work/checkout"
  cd "$work/checkout"
}
