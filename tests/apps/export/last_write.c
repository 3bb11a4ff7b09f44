/*
 * last_write makes two OTF2 archives here, under a limit on the size of files. In `amid` an event
 * fills the library's buffer of 4 MiB, and in `last` the end of the file does. It prints the
 * errors.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "lib/export/otf2/archive.h"

/* One event is a byte shorter than the rest, so that the last chunk is filled exactly. */
#define SHORTER_EVENT 270001

/* Returns how many events it had written before one failed. */
static uint64_t write_archive(const char *path, uint64_t most)
{
	const struct timeline timeline = {.task = &(struct task){.session = "s"}};
	struct otf2_archive archive;
	struct failure why;
	uint64_t count = 0;

	otf2_open(&archive, &timeline, path, &why);

	OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive.handle, 0);

	while (count < most && !OTF2_EvtWriter_Enter(writer, NULL, count + 1,
						     count == SHORTER_EVENT ? 1 << 22 : 1 << 30))
		count++;
	otf2_close_events(&archive, writer);
	puts(strerror(-otf2_close(&archive)));
	return count;
}

int main(void)
{
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000});
	write_archive("last", write_archive("amid", UINT64_MAX));
	return 0;
}
