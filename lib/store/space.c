#include "lib/store/space.h"

#include <sys/statvfs.h>

#include "lib/abi/limits.h"

uint64_t space_total(const char *path)
{
	struct statvfs filesystem;

	return statvfs(path, &filesystem) || !filesystem.f_blocks
		       ? UINT64_MAX
		       : filesystem.f_blocks * filesystem.f_frsize;
}

uint64_t space_available(const char *path)
{
	struct statvfs filesystem;

	if (statvfs(path, &filesystem) || !filesystem.f_blocks)
		return UINT64_MAX;

	const uint64_t free_bytes = filesystem.f_bavail * filesystem.f_frsize;
	const uint64_t share = filesystem.f_blocks * filesystem.f_frsize / 50;
	const uint64_t reserve = share < GIB ? share : GIB;

	return free_bytes > reserve ? free_bytes - reserve : 0;
}
