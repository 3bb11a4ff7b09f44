#!/usr/bin/env bash
# install.sh FOLDER installs conda-forge's PyTorch for the CPU as FOLDER/python.
set -euo pipefail

folder=$(realpath -m "$1")
micromamba=$(command -v micromamba) || {
	echo 'The tests of PyTorch need micromamba on the PATH.' >&2
	exit 1
}

rm -rf "${folder:?}/python"
"$micromamba" create --quiet --yes --prefix "$folder/python" --override-channels \
	--channel conda-forge python=3.12 pytorch-cpu=2.13 'libtorch=*=cpu_generic*' \
	'libblas=*=*openblas' numpy
touch "$folder/ready"
