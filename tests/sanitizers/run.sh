#!/usr/bin/env bash
# Runs a command, and fails if it does or if any process below it had something to report.
set -uo pipefail

here=$(dirname "$(realpath "$0")")
# Some tests act as other users, who must be able to reach all of this.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir -m 1777 "$folder/reports"
cp "$here"/*.supp "$folder"
# MPI and OpenCL libraries leak, so only the programs that use neither are checked for that.
for program in gputrace gputraced numbered "$here"/../unit/test_*.c; do
	echo detect_leaks=1 >"$folder/$(basename "$program" .c).options"
done
chmod -R a+rX "$folder"

report=log_path=$folder/reports/report:log_exe_name=1
export ASAN_OPTIONS=$report:suppressions=$folder/address.supp:verify_asan_link_order=0
# With the default quarantine, each rank that compiles a kernel touches most of a gigabyte.
ASAN_OPTIONS+=:quarantine_size_mb=16:malloc_context_size=12
ASAN_OPTIONS+=:detect_leaks=0:include_if_exists=$folder/%b.options
export UBSAN_OPTIONS=$report:suppressions=$folder/undefined.supp:print_stacktrace=1:halt_on_error=1
export TSAN_OPTIONS=$report:suppressions=$folder/threads.supp:atexit_sleep_ms=0:die_after_fork=0

"$@"
status=$?
for file in "$folder"/reports/*; do
	[[ -s $file ]] || continue
	echo "${file##*/}:"
	cat "$file"
	status=1
done
exit $status
