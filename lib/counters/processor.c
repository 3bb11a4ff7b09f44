#include "lib/counters/processor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define SOURCES "/sys/bus/event_source/devices"
#define PARANOIA "kernel.perf_event_paranoid"

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id

static const struct {
	uint32_t type;
	uint64_t config;
	const char *names[2];
} generic[] = {
	{SOFTWARE(TASK_CLOCK), {"task-clock"}},
	{SOFTWARE(CPU_CLOCK), {"cpu-clock"}},
	{SOFTWARE(CONTEXT_SWITCHES), {"context-switches", "cs"}},
	{SOFTWARE(CPU_MIGRATIONS), {"cpu-migrations", "migrations"}},
	{SOFTWARE(PAGE_FAULTS), {"page-faults", "faults"}},
	{SOFTWARE(PAGE_FAULTS_MIN), {"minor-faults"}},
	{SOFTWARE(PAGE_FAULTS_MAJ), {"major-faults"}},
	{SOFTWARE(ALIGNMENT_FAULTS), {"alignment-faults"}},
	{SOFTWARE(EMULATION_FAULTS), {"emulation-faults"}},
	{HARDWARE(CPU_CYCLES), {"cycles", "cpu-cycles"}},
	{HARDWARE(INSTRUCTIONS), {"instructions"}},
	{HARDWARE(CACHE_REFERENCES), {"cache-references"}},
	{HARDWARE(CACHE_MISSES), {"cache-misses"}},
	{HARDWARE(BRANCH_INSTRUCTIONS), {"branches", "branch-instructions"}},
	{HARDWARE(BRANCH_MISSES), {"branch-misses"}},
	{HARDWARE(BUS_CYCLES), {"bus-cycles"}},
	{HARDWARE(STALLED_CYCLES_FRONTEND), {"stalled-cycles-frontend", "idle-cycles-frontend"}},
	{HARDWARE(STALLED_CYCLES_BACKEND), {"stalled-cycles-backend", "idle-cycles-backend"}},
	{HARDWARE(REF_CPU_CYCLES), {"ref-cycles"}},
};

/* In the order of the kernel's enums: the caches; and for each operation, accesses and misses. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
				     "iTLB",	  "branch",    "node"};
static const char *const cache_events[] = {"loads",	   "load-misses", "stores",
					   "store-misses", "prefetches",  "prefetch-misses"};
#define CACHE_COUNTERS (COUNT_OF(caches) * COUNT_OF(cache_events))

static struct processor_counter cache_counter(size_t index)
{
	const size_t cache = index / COUNT_OF(cache_events), event = index % COUNT_OF(cache_events);
	struct processor_counter counter = {.type = PERF_TYPE_HW_CACHE,
					    .config = {cache | event / 2 << 8 | event % 2 << 16}};

	snprintf(counter.name, sizeof(counter.name), "%s-%s", caches[cache], cache_events[event]);
	return counter;
}

static bool find_generic(struct processor_counter *counter, const char *name)
{
	for (size_t i = 0; i < COUNT_OF(generic); i++)
		for (size_t j = 0; j < COUNT_OF(generic[i].names) && generic[i].names[j]; j++) {
			if (strcasecmp(name, generic[i].names[j]) != 0)
				continue;
			*counter = (struct processor_counter){.type = generic[i].type,
							      .config = {generic[i].config}};
			snprintf(counter->name, sizeof(counter->name), "%s", generic[i].names[j]);
			counter->is_all_kernel =
				counter->type == PERF_TYPE_SOFTWARE &&
				(*counter->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
				 *counter->config == PERF_COUNT_SW_CPU_MIGRATIONS);
			return true;
		}
	for (size_t i = 0; i < CACHE_COUNTERS; i++) {
		*counter = cache_counter(i);
		if (!strcasecmp(name, counter->name))
			return true;
	}
	return false;
}

/* One line of a source's, or NULL. The caller frees it. */
static char *read_source(const char *source, const char *folder, const char *file)
{
	SCOPED char *path = must_format(SOURCES "/%s/%s%s", source, folder, file);
	SCOPED_BUFFER text = {0};

	if (read_file(AT_FDCWD, path, 4 * KIB, &text))
		return NULL;
	*strchrnul(buffer_text(&text), '\n') = '\0';
	return must_strdup(text.data);
}

/* The term's format, such as "config1:0-7,32-35", says which bits take its value. */
static bool apply_term(struct processor_counter *counter, const char *source, const char *term,
		       uint64_t value)
{
	SCOPED char *format = read_source(source, "format/", term);
	char *at = format ? strchr(format, ':') : NULL;
	const unsigned word = at && at > format && at[-1] != 'g' ? (unsigned)(at[-1] - '0') : 0;

	if (!at || word >= COUNT_OF(counter->config))
		return false;
	while (*at) {
		unsigned long bit = strtoul(at + 1, &at, 10);
		const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : bit;

		for (; bit <= last && bit < 64; bit++, value >>= 1)
			counter->config[word] |= (value & 1) << bit;
	}
	return true;
}

/* An event of the kernel's own lists is terms, such as "event=0x3c,umask=0x01,edge". */
static bool find_listed(struct processor_counter *counter, const char *source, const char *event)
{
	SCOPED char *type = read_source(source, "", "type");
	SCOPED char *terms = read_source(source, "events/", event);
	bool is_found = type && terms && !strchr(event, '.');

	counter->type = is_found ? (uint32_t)strtoul(type, NULL, 10) : 0;
	for (char *rest = terms, *value; is_found && (value = strsep(&rest, ","));) {
		const char *term = strsep(&value, "=");

		is_found = (!value || *value != '?') &&
			   apply_term(counter, source, term, value ? strtoull(value, NULL, 0) : 1);
	}
	return is_found;
}

/* "r01c2", "SOURCE/EVENT/", or an EVENT of the processor's. */
static bool find_native(struct processor_counter *counter, const char *name)
{
	const size_t digits = strspn(name + 1, "0123456789abcdefABCDEF");
	SCOPED char *copy = must_strdup(name);
	char *rest = copy;
	const char *first = strsep(&rest, "/"), *second = strsep(&rest, "/");

	*counter = (struct processor_counter){.type = PERF_TYPE_RAW};
	snprintf(counter->name, sizeof(counter->name), "%s", name);
	if (*name == 'r' && digits && digits <= 16 && !name[1 + digits]) {
		*counter->config = strtoull(name + 1, NULL, 16);
		return true;
	}
	return *first != '.' && (!rest || !*rest) &&
	       find_listed(counter, second ? first : "cpu", second ?: first);
}

int processor_counter_find(struct processor_counter *counter, const char *name, struct failure *why)
{
	const size_t length = strlen(name);
	const bool is_user_only = length > 2 && !strcmp(name + length - 2, ":u");
	SCOPED char *plain = must_format("%.*s", (int)length - 2 * is_user_only, name);

	if (!*plain || (!find_generic(counter, plain) && !find_native(counter, plain)))
		return FAIL(why, EINVAL,
			    "there is no such counter: `gputrace counters` lists them");
	if (is_user_only && counter->is_all_kernel)
		return FAIL(why, EINVAL,
			    "it happens only in the kernel, so :u would always give 0");
	if (is_user_only)
		strncat(counter->name, ":u", sizeof(counter->name) - strlen(counter->name) - 1);
	counter->is_user_only = is_user_only;
	return 0;
}

void processor_counters_list(void (*visit)(const char *name, bool is_hardware, void *context),
			     void *context)
{
	struct listing sources = {0};

	for (size_t i = 0; i < COUNT_OF(generic); i++)
		visit(*generic[i].names, generic[i].type != PERF_TYPE_SOFTWARE, context);
	for (size_t i = 0; i < CACHE_COUNTERS; i++)
		visit(cache_counter(i).name, true, context);
	list_folder(AT_FDCWD, SOURCES, &sources);
	for (size_t i = 0; i < sources.count; i++) {
		SCOPED char *folder = must_format(SOURCES "/%s/events", sources.names[i]);
		struct listing events = {0};

		list_folder(AT_FDCWD, folder, &events);
		for (size_t j = 0; j < events.count; j++) {
			SCOPED char *name =
				must_format("%s/%s/", sources.names[i], events.names[j]);

			visit(name, true, context);
		}
		listing_free(&events);
	}
	listing_free(&sources);
}

static long paranoia(void)
{
	SCOPED_BUFFER text = {0};

	return read_file(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", KIB, &text)
		       ? 2
		       : strtol(buffer_text(&text), NULL, 10);
}

static int explain(const struct processor_counter *counter, int error, struct failure *why)
{
	if (error == EACCES || error == EPERM)
		return FAIL(why, EPERM, "this user may not count it here (" PARANOIA " is %ld%s)",
			    paranoia(),
			    counter->type == PERF_TYPE_SOFTWARE && geteuid()
				    ? "; the system's daemon can"
				    : "");
	if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV)
		return FAIL(why, EINVAL,
			    "this processor does not count it, or a virtual machine hides it");
	if (error == EINVAL)
		return FAIL(why, EINVAL, "it cannot be counted for one process on this machine");
	return FAIL(why, error, "perf_event_open: %s", strerror(error));
}

/* Before Linux 5.13, whose headers first had the seventh size, child processes count too. */
static int open_event(struct perf_event_attr event, pid_t tid)
{
#ifdef PERF_ATTR_SIZE_VER7
	event.inherit_thread = true;

	const long fd = syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0 || errno != EINVAL)
		return (int)fd;
	event.inherit_thread = false;
#endif
	return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

int processor_counter_open(const struct processor_counter *counter, pid_t tid, uid_t user,
			   struct failure *why)
{
	const bool is_limited = user && (geteuid() || counter->type != PERF_TYPE_SOFTWARE);
	const long level = is_limited ? paranoia() : 0;
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = counter->type,
		.config = counter->config[0],
		.config1 = counter->config[1],
		.config2 = counter->config[2],
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = true,
		.exclude_kernel = counter->is_user_only || level >= 2,
		.exclude_hv = counter->is_user_only || level >= 2,
	};

	if ((level > 2 && !geteuid()) || (event.exclude_kernel && counter->is_all_kernel))
		return explain(counter, EACCES, why);

	const int fd = open_event(event, tid);

	return fd < 0 ? explain(counter, errno, why) : fd;
}

int processor_counter_try(const char *name, uid_t user, struct failure *why)
{
	struct processor_counter counter;
	const int fd = processor_counter_find(&counter, name, why)
			       ?: processor_counter_open(&counter, 0, user, why);

	return fd < 0 ? fd : close(fd);
}
