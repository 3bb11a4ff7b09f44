#!/usr/bin/env bash
# pythons.sh PYTHON FOLDER installs conda-forge's build of each CPython as FOLDER/VERSION, and
# py-spy from PyPI as FOLDER/py-spy. A version that ends in t is free-threaded.
set -euo pipefail

python=$1 folder=$2
micromamba=$(command -v micromamba) || {
	echo 'The tests of each Python version need micromamba on the PATH.' >&2
	exit 1
}

for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t; do
	packages=("python=${version%t}")
	[[ $version != *t ]] || packages+=(python-freethreading)
	rm -rf "${folder:?}/$version"
	"$micromamba" create --quiet --yes --prefix "$(realpath -m "$folder/$version")" \
		--override-channels --channel conda-forge "${packages[@]}"
done
"$python" -m venv --clear "$folder/py-spy"
"$folder/py-spy/bin/pip" --quiet --disable-pip-version-check install --only-binary :all: \
	py-spy==0.4.4
touch "$folder/ready"
