#include "lib/abi/python/names.h"

#include <stdint.h>
#include <string.h>

#include "fs/inspect/procfs.h"

#define REPLACEMENT 0xfffd
#define LIBRARY_FILES                                                            \
	"*/site-packages/*|*/dist-packages/*|*/lib?(64)/python3.+([0-9])?(t)/*|" \
	"*/lib?(64)/python3+([0-9])?(t).zip/*|<frozen *>"

static void put_character(struct buffer *out, uint32_t point)
{
	/* These surrogates stand for the bytes of a file's name that are not UTF-8. */
	if ((point && point < 0x80) || (point >= 0xdc80 && point <= 0xdcff)) {
		buffer_putc(out, (char)point);
		return;
	}
	if (!point || (point >= 0xd800 && point <= 0xdfff) || point > 0x10ffff)
		point = REPLACEMENT;

	int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

	buffer_putc(out, (char)(0xff80U >> more | point >> 6 * more));
	while (more--)
		buffer_putc(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

void name_to_utf8(struct buffer *out, const void *characters, size_t length, unsigned width)
{
	for (size_t i = 0; i < length; i++) {
		uint32_t point = 0; /* every processor that we run on is little-endian */

		memcpy(&point, (const char *)characters + i * width, width);
		put_character(out, point);
	}
}

bool name_is_own_file(const char *file)
{
	return !name_matches(file, LIBRARY_FILES);
}
