#!/usr/bin/env bash
# Watches and steers a running 4-rank solver, showing each command and its output.
# Usage: demo.sh BUILD-FOLDER. It has a daemon of its own, and leaves only demo/graph.svg.
# shellcheck disable=SC2016  # commands are shown as typed, and expanded when they run
set -euo pipefail

build=$(realpath "${1:?usage: demo.sh BUILD-FOLDER}")
scratch=$(mktemp -d -t gputrace-demo.XXXXXX)
export PATH=$build/bin:$PATH GPUTRACE_ROOT=$scratch/root GPUTRACE_STORE=$scratch/store
unset GPUTRACE_SESSION GPUTRACE_DISABLE
S=$GPUTRACE_ROOT/s1
export STOP=$scratch/stop SLOW=$scratch/slow
job=

# Four ranks must run on any machine, however few its cores, and in a container as root.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
export OMPI_MCA_btl_vader_single_copy_mechanism=none
export POCL_DEVICES=pthread POCL_MAX_PTHREAD_COUNT=1 POCL_CACHE_DIR=$build/demo/pocl-cache
mpirun=$(command -v mpirun.openmpi || echo mpirun)

clean_up() {
	if [ -n "$job" ] && kill "$job" 2>/dev/null; then
		wait "$job" || true
	fi
	gputrace shutdown 2>/dev/null || true
	rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

say() {
	printf '\n# %s\n' "$*"
}

# Where FUSE cannot be mounted, the same files are reached through the command.
without_mount() {
	sed -E -e 's#^echo (.*) > \$S/ctl#gputrace -s s1 ctl \1#' \
		-e 's#^cat \$S/#gputrace -s s1 cat #' \
		-e 's#^(zstdcat|dot -Tsvg) \$S/([a-z.]+)#gputrace -s s1 cat \2 | \1#'
}

show() {
	local line=$1
	[ -d "$S" ] || line=$(without_mount <<<"$line")
	printf '$ %s\n' "$line"
	eval "$line"
}

# await FILE PATTERN [LINES]: until that many lines of the session's file match.
await() {
	until [ "$(gputrace -s s1 cat "$1" | grep -cE "$2")" -ge "${3:-1}" ]; do
		if ! kill -0 "$job" 2>/dev/null || [ "$SECONDS" -gt 150 ]; then
			echo "demo: the solver has ended or stalled, and $1 never showed '$2'" >&2
			exit 1
		fi
		sleep 0.1
	done
}

cd "$build/demo"
say 'Launch an OpenCL + MPI solver. It runs until the file STOP exists.'
show 'gputrace -s s1 new'
printf '$ S=%s\n' "$S"
show "gputrace -s s1 launch ${mpirun##*/} -n 4 ./heat \$STOP \$SLOW &"
job=$!
await ranks ' running ' 4

say 'Record while it runs.'
show 'echo start > $S/ctl'
await kernels ' compare$'
show 'cat $S/kernels'
show 'cat $S/messages'
show 'echo stop > $S/ctl'

say 'Events are JSON lines. This is the longest kernel.'
show "zstdcat \$S/events.zst | jq -sc 'map(select(.type == \"kernel\")) | max_by(.dur)'"

say "Draw who talks to whom, in $PWD/graph.svg."
show 'dot -Tsvg $S/graph.dot > graph.svg'

say 'Freeze one rank, and ask why the job is stuck. This needs no recording.'
show 'cat $S/ranks'
frozen=$(gputrace -s s1 cat ranks | awk '$1 == 2 { print $3 }')
show "kill -STOP $frozen"
await hang '^blocked by'
show 'cat $S/hang'
show "kill -CONT $frozen"

say "Plant a slow kernel on rank 1, and record some more."
steps=$(gputrace -s s1 cat steps | wc -l)
show 'touch $SLOW'
show 'echo start > $S/ctl'
await steps '^ *[0-9]+ ' $((steps + 40))

say 'Let go of the job. It runs on untraced, and checks its own answer.'
show 'echo exit > $S/ctl'
show 'rm $SLOW; touch $STOP; wait $job'
job=

say 'Ask why it was slow.'
show 'cat $S/why'
