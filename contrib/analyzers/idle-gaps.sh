#!/bin/sh
# How long each process left each device with no kernel or copy running, and the longest gap.
#   zstdcat events.zst | idle-gaps.sh
export LC_ALL=C

case $1 in -h | --help) exec sed -n '2,3s/^# //p' "$0" ;; esac

spans=$(mktemp) || exit
trap 'rm -f "$spans"' EXIT

awk '
/[^ \t\r]/ && !/"type":/ {
	print "idle-gaps.sh: line " FNR " is no event; use zstdcat on events.zst" > "/dev/stderr"
	exit 1
}
function number(key) {
	match($0, "\"" key "\": ?-?[0-9]+")
	return substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 3)
}
/"type": ?"lost"/ { lost += number("count") }
/"type": ?"(kernel|copy)"/ {
	print number("rank"), number("pid"), number("device"), number("ts"), number("dur")
}
END { if (lost) printf "warning: %.0f events were lost\n", lost > "/dev/stderr" }
' "$@" > "$spans" || exit

# Queues overlap and come in any order, so the spans are sorted before they are joined.
sort -n -k1,1 -k2,2 -k3,3 -k4,4 "$spans" | awk '
function report() {
	if (device != "")
		printf "%s %.0f %.0f %d %.0f %s\n", device, end - first - idle, idle, gaps, longest, at
}
BEGIN { print "RANK PID DEVICE BUSY_NS IDLE_NS GAPS LONGEST_NS LONGEST_AT" }
$1 " " $2 " " $3 != device {
	report()
	device = $1 " " $2 " " $3
	first = end = $4
	idle = gaps = longest = 0
	at = "-"
}
$4 > end {
	idle += $4 - end
	gaps++
	if ($4 - end > longest) {
		longest = $4 - end
		at = sprintf("%.0f", end)
	}
}
$4 + $5 > end { end = $4 + $5 }
END { report() }
'
