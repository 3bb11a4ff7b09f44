#include "lib/export/otf2/folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* Gives the number of its files, or -1 if one has another name. */
static long count_files(const char *folder, const char *pattern)
{
	struct listing listing;
	long count = list_folder(AT_FDCWD, folder, &listing) ? -1 : (long)listing.count;

	for (size_t i = 0; i < listing.count; i++)
		if (fnmatch(pattern, listing.names[i], FNM_EXTMATCH))
			count = -1;
	listing_free(&listing);
	return count;
}

bool otf2_is_export(const char *folder)
{
	SCOPED char *inner = must_format("%s/" OTF2_NAME, folder);
	SCOPED char *anchor_path = must_format("%s.otf2", inner);
	SCOPED_BUFFER anchor = {0};
	const long count = count_files(folder, OTF2_NAME "?(.otf2|.def|.marker)");

	if (count <= 0)
		return !count;
	return count_files(inner, "+([0-9]).@(evt|def)") >= 0 &&
	       !read_file(AT_FDCWD, anchor_path, MIB, &anchor) &&
	       memmem(buffer_text(&anchor), anchor.size, OTF2_CREATOR, strlen(OTF2_CREATOR));
}
