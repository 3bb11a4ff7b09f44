#!/usr/bin/env bash
# deb.sh WORK VERSION OUTPUT: packs the installation in WORK/debian/gputrace into OUTPUT.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
version=$2
output=$(realpath "$3")
stage=debian/gputrace
umask 022
cd "$1"

required=()
while IFS= read -r -d '' file; do
	readelf -d "$file" 2>/dev/null | grep NEEDED >/dev/null || continue
	strip --strip-debug "$file"
	required+=("$file")
done < <(find "$stage/usr" -path "$stage/usr/share" -prune -o -type f -print0)

install -D -m 644 "$here/control" debian/control
install -D -m 755 -t "$stage/DEBIAN" "$here/postinst" "$here/prerm"
gzip -9n "$stage"/usr/share/man/*/*
depends=$(dpkg-shlibdeps -O --warnings=0 "${required[@]}")

cat >debian/changelog <<END
gputrace ($version) unstable; urgency=medium

  * Built by make deb.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R)
END
dpkg-gencontrol -P"$stage" -V"$depends"
dpkg-deb --root-owner-group -Zgzip --build "$stage" "$output"
