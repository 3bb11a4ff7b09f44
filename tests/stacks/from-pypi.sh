#!/usr/bin/env bash
# from-pypi.sh PYTHON FOLDER makes a virtual environment with the wheels that users install.
# Their tests come only with their sources, which go to FOLDER/NAME.
set -euo pipefail

python=$1 venv=$2
declare -A versions=([mpi4py]=4.1.2 [pyopencl]=2026.1.5)

pip() {
	"$venv/bin/pip" --quiet --disable-pip-version-check "$@"
}

"$python" -m venv --clear "$venv"
pip install --no-compile --only-binary :all: mako pytest
for name in "${!versions[@]}"; do
	version=${versions[$name]}
	pip install --no-compile --only-binary :all: "$name==$version"
	pip download --no-deps --no-binary "$name" --dest "$venv" "$name==$version"
	mkdir "$venv/$name"
	tar -xf "$venv/$name-$version.tar.gz" -C "$venv/$name" --strip-components 1
done
touch "$venv/ready"
