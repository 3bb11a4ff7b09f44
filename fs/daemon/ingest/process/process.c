#include "fs/daemon/ingest/process/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/pid.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"

#define AGENT_PATIENCE_NS (10 * NS_PER_S)

/* 0 unless it can neither shrink nor run short of huge pages, and so is safe from SIGBUS. */
static size_t sealed_size(int fd, ino_t *inode)
{
	const int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat file;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) ||
	    filesystem.f_type != TMPFS_MAGIC || fstat(fd, &file))
		return 0;
	if (inode)
		*inode = file.st_ino;
	return (size_t)file.st_size;
}

void *map_shared_memory(int fd, size_t size, ino_t *inode)
{
	void *memory = sealed_size(fd, inode) < size
			       ? MAP_FAILED
			       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool map_part(void *at, int fd, size_t from, size_t to)
{
	const size_t lead = from % (size_t)getpagesize();

	return mmap((char *)at - lead, lead + to - from, PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_FIXED, fd, (off_t)(from - lead)) != MAP_FAILED;
}

struct page *map_page(int fd, ino_t *inode, unsigned *mappings)
{
	const size_t size = sealed_size(fd, inode);
	uint32_t slots = LIMIT_THREADS;

	*mappings = size < sizeof(struct page) ? 5 : 1;
	if (size >= sizeof(struct page))
		return map_shared_memory(fd, sizeof(struct page), inode);
	while (size < OLDEST_PAGE_BYTES && size != page_file_bytes(slots))
		if ((slots /= 2) < PAGE_SLOTS_MIN)
			return NULL;

	const size_t log = page_log_offset(slots), details = page_details_offset(slots);
	struct page *page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (page == MAP_FAILED)
		return NULL;
	if (map_part(page, fd, 0, log) && map_part(page->name_log, fd, log, details) &&
	    (slots == LIMIT_THREADS || map_part(page->comm_details, fd, details, size)))
		return page;
	munmap(page, sizeof(*page));
	return NULL;
}

void process_log(const struct process *process, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	log_line(process->log, "rank %d (pid %d): %s", process->info.rank, process->info.pid,
		 buffer_text(&text));
	buffer_free(&text);
}

void process_raise_blind(const struct process *process, const char *cause, const char *text)
{
	const struct process_info *info = &process->info;
	SCOPED char *sentence = must_format("Rank %d (pid %d on %s), and perhaps others: %s.",
					    info->rank, info->pid, info->host->text, text);

	process_log(process, "%s", text);
	alerts_raise(process->alerts,
		     &(struct alert){.kind = ALERT_BLIND,
				     .key = alert_key("%" PRIu64 " %s", info->job, cause),
				     .job = info->job,
				     .ranks = &info->rank,
				     .rank_count = 1,
				     .text = sentence});
}

char *process_logged_text(const struct process *process, const struct logged_name *logged)
{
	char *text = must_calloc(logged->length + 1U, 1);

	return memcpy(text, process->page->name_log + logged->offset, logged->length);
}

struct stream *process_stream(struct process *process, uint32_t slot)
{
	while (process->stream_count <= slot)
		(void)ARRAY_PUSH(process->streams, process->stream_count);
	return &process->streams[slot];
}

void process_find_threads(struct process *process)
{
	const uint32_t threads = process->page->status.threads_used;

	if (threads > process->stream_count)
		process_stream(process, (threads < LIMIT_THREADS ? threads : LIMIT_THREADS) - 1);
}

void process_release(struct process *process)
{
	struct page_control *control = &process->page->control;

	process->released_ns = monotonic_ns();
	control->rule_count = 0;
	control->sources = process->sources = 0;
	control->membership = MEMBERSHIP_RELEASED;
	control->generation = ++process->generation;
	futex_bump(&control->doorbell);
}

bool process_is_released(struct process *process)
{
	if (!process->released_ns && process->page->control.membership == MEMBERSHIP_RELEASED)
		process->released_ns = monotonic_ns();
	return process->released_ns != 0;
}

bool process_is_given_up(const struct process *process, int64_t since_ns)
{
	const bool is_suspended = pid_is_suspended(process->caller.pid);

	if (!is_suspended && monotonic_ns() - since_ns < AGENT_PATIENCE_NS)
		return false;
	process_log(process, "it is %s, and will follow the command when it runs again",
		    is_suspended ? "suspended" : "not answering");
	return true;
}

uint64_t process_unrecorded_loss(const struct process *process)
{
	uint64_t unrecorded = 0;

	for (uint32_t slot = 0; slot <= process->stream_count; slot++) {
		const bool is_ringless = slot == process->stream_count;
		const uint64_t recorded =
			is_ringless ? process->ringless.lost : process->streams[slot].lost;
		const uint64_t total = is_ringless ? process->page->status.lost
						   : process->page->threads[slot].lost;

		unrecorded += total > recorded ? total - recorded : 0;
	}
	return unrecorded;
}

int64_t process_duration(const struct process *process, uint64_t ticks)
{
	const uint64_t most = EVENT_TIME_LIMIT / 4;

	if (process->uses_counter)
		return timebase_duration(process->timebase, ticks);
	return (int64_t)(ticks < most ? ticks : most);
}
