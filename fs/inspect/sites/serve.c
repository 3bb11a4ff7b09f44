#include "fs/inspect/sites/serve.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/inspect/procfs.h"
#include "fs/inspect/sites/tail_calls.h"
#include "fs/inspect/symbols/debug_file.h"
#include "fs/inspect/symbols/own.h"
#include "lib/abi/sites.h"
#include "lib/abi/wire.h"
#include "lib/base/map.h"
#include "lib/base/memory.h"
#include "lib/client/sites.h"

#define MEMORY_BYTES (2 * GIB)

/* The process that a question is about. It may have ended. */
struct subject {
	pid_t pid;
	int files[SITES_FILES]; /* or -1 */
};

static uint64_t identity_of(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const Elf64_Phdr *segments = elf ? elf64_getphdr(elf) : NULL;
	size_t count = 0, size = 0;
	const char *bytes = segments ? elf_rawfile(elf, &size) : NULL;
	uint64_t id = 0;
	struct stat file;

	if (bytes && !elf_getphdrnum(elf, &count) && !fstat(fd, &file)) {
		for (const Elf64_Phdr *at = segments; !id && at < segments + count; at++)
			if (at->p_type == PT_NOTE && at->p_offset <= size &&
			    at->p_filesz <= size - at->p_offset)
				id = build_id_in(at, bytes + at->p_offset);
		id = id
			     ?: identity_by_time(segments, count, file.st_mtim.tv_sec,
						 file.st_mtim.tv_nsec);
	}
	elf_end(elf);
	return id;
}

/* Only the very build that the process has: another would give wrong lines. */
static struct binary *try_file(const struct subject *subject, const struct place_frame *frame,
			       int root, const char *path)
{
	const int fd = open_regular(root, path);

	if (fd < 0)
		return NULL;
	if (identity_of(fd) != frame->identity) {
		close(fd);
		return NULL;
	}
	return binary_open(fd, frame->path, subject->files[SITES_ROOT]);
}

/* The kernel knows where a file has been moved to, or where a relative path led. */
static struct binary *try_mapped(const struct subject *subject, const struct place_frame *frame)
{
	struct mappings mappings = {0};
	struct binary *binary = NULL;

	mappings_read(&mappings, subject->pid);

	const struct mapping *mapping = mapping_at(&mappings, frame->base + frame->address - 1);

	if (mapping) {
		SCOPED char *link = must_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
						subject->pid, mapping->start, mapping->end);

		binary = try_file(subject, frame, subject->files[SITES_ROOT], mapping->path)
				 ?: try_file(subject, frame, -1, link);
	}
	mappings_free(&mappings);
	return binary;
}

static struct binary *find_binary(const struct subject *subject, const struct place_frame *frame)
{
	static struct map by_identity;
	struct binary **binary =
		map_get(&by_identity, &frame->identity, sizeof(frame->identity), sizeof(*binary));
	SCOPED char *program = must_format("/proc/self/fd/%d", subject->files[SITES_PROGRAM]);

	if (!*binary)
		*binary = try_file(subject, frame, subject->files[SITES_ROOT], frame->path)
				  ?: try_file(subject, frame, -1, program)
				  ?: try_mapped(subject, frame);
	return *binary;
}

/* Returns the depth of the program's own frame. */
static uint32_t answer(const struct subject *subject, const char *question, size_t size,
		       struct buffer *out)
{
	const struct frame *inner = NULL;
	struct place_frame frame;
	uint32_t depth = 0;

	for (const char *at = question; place_frame_next(&at, question + size, &frame); depth++) {
		if (is_runtimes_file(frame.path))
			continue;

		struct binary *binary = find_binary(subject, &frame);

		if (!binary) {
			buffer_printf(
				out,
				"%s has been deleted or replaced, or may not be read, so its sites are addresses%c",
				frame.path, 0);
			place_frame_append(out, &frame);
			break;
		}

		const struct frames frames = binary_frames(binary, frame.address - 1);
		const struct frame *own = first_own_frame(binary, frames, inner);

		if (own) {
			buffer_putc(out, '\0');
			site_append(out, "", own);

			const size_t plain_size = out->size;

			tail_calls_append(binary, frame.address, out);
			out->size = out->size <= WIRE_PAYLOAD_MAX ? out->size : plain_size;
			break;
		}
		inner = &frames.list[frames.count - 1];
	}
	return depth;
}

int serve_sites(void)
{
	static char question[WIRE_PAYLOAD_MAX];
	struct subject subject = {.files = {-1, -1}};
	struct wire_header header;
	ssize_t size;
	int fd;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* their shadow counts */
	setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_BYTES, MEMORY_BYTES});
#endif
	elf_version(EV_CURRENT);
	while ((size = wire_receive(STDIN_FILENO, &header, question, sizeof(question), &fd)) >= 0) {
		SCOPED_BUFFER out = {0};

		if (header.kind == WIRE_DATA) {
			subject.files[header.value == SITES_ROOT] = fd;
			continue;
		}
		subject.pid = header.value;

		const uint32_t depth = answer(&subject, question, (size_t)size, &out);

		for (int *file = subject.files; file < subject.files + SITES_FILES; *file++ = -1)
			if (*file >= 0)
				close(*file);
		wire_send(STDIN_FILENO, WIRE_DONE, (int32_t)depth, out.data, out.size, -1);
	}
	return 0;
}
