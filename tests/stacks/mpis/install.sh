#!/usr/bin/env bash
# install.sh FOLDER PACKAGE installs an MPI of conda-forge's as FOLDER/prefix. FOLDER/mpirun and
# FOLDER/mpifort are its own, with the settings that a test on one small machine needs.
set -euo pipefail

folder=$(realpath -m "$1") package=$2
micromamba=$(command -v micromamba) || {
	echo 'The tests of other MPIs need micromamba on the PATH.' >&2
	exit 1
}

rm -rf "$folder/prefix"
"$micromamba" create --quiet --yes --prefix "$folder/prefix" \
	--override-channels --channel conda-forge "$package" >/dev/null
for program in mpirun mpifort; do
	cat >"$folder/$program" <<-END
		#!/bin/sh
		export OMPI_FC=gfortran MPICH_FC=gfortran FI_PROVIDER=tcp UCX_TLS=self,sm,tcp
		export I_MPI_ROOT='$folder/prefix' I_MPI_PIN=0 I_MPI_FABRICS=shm
		export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
		unset OMPI_MCA_rmaps_base_oversubscribe
		PATH='$folder/prefix/bin':\$PATH exec '$folder/prefix/bin/$program' "\$@"
	END
	chmod +x "$folder/$program"
done
touch "$folder/ready"
