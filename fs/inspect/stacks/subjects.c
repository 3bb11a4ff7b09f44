#include "fs/inspect/stacks/subjects.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define OWN_THREADS "gputrace-"
#define NAME_READS 4
#define ANCESTORS_MAX 64
#define SLICE_NS 500000
#define RETRY_NS NS_PER_S

struct lineage {
	pid_t pid, parent;
};

void subjects_prepare(void)
{
	/* From Linux 6.12, a short slice goes first. glibc has no declaration of this. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} scheduling = {sizeof(scheduling), .nice = getpriority(PRIO_PROCESS, 0),
			.runtime = SLICE_NS};
	struct rlimit files;

	syscall(SYS_sched_setattr, 0, &scheduling, 0);
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static const struct lineage *find_lineage(const struct subjects *subjects, pid_t pid)
{
	return subjects->lineage_count ? bsearch(&pid, subjects->lineage, subjects->lineage_count,
						 sizeof(*subjects->lineage), compare_int32)
				       : NULL;
}

static pid_t read_parent(pid_t pid)
{
	SCOPED_BUFFER text = {0};
	const char *name_end = strrchr(proc_read(pid, "stat", &text), ')');

	return name_end && strlen(name_end) > strlen(") S ")
		       ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10)
		       : 0;
}

/* Not every kernel lists a process's children. An orphan keeps the parent that it was seen with. */
static void update_lineage(struct subjects *subjects)
{
	SCOPED_BUFFER load = {0};

	read_file(AT_FDCWD, "/proc/loadavg", KIB, &load);

	const long last_pid = strtol(strrchr(buffer_text(&load), ' ') ?: "0", NULL, 10);

	if (last_pid && last_pid == subjects->last_pid)
		return;

	const struct pid_list all = proc_processes();
	struct lineage *lineage = must_calloc(all.count, sizeof(*lineage));

	for (size_t i = 0; i < all.count; i++) {
		const struct lineage *known = find_lineage(subjects, all.pids[i]);

		lineage[i] =
			known ? *known : (struct lineage){all.pids[i], read_parent(all.pids[i])};
	}
	free(all.pids);
	free(subjects->lineage);
	subjects->lineage = lineage;
	subjects->lineage_count = all.count;
	subjects->last_pid = last_pid;
}

static void forget_thread(struct subject *subject, struct subject_thread *thread)
{
	if (subject->forget)
		subject->forget(subject, thread);
	thread_close(&thread->thread);
}

static void subject_free(struct subject *subject)
{
	for (size_t i = 0; i < subject->thread_count; i++)
		forget_thread(subject, &subject->threads[i]);
	free(subject->threads);
	program_close(&subject->program);
	if (subject->tasks_fd >= 0)
		close(subject->tasks_fd);
	free(subject);
}

/* Takes it out of `old`, or makes it. */
static struct subject *take_subject(struct subject **old, size_t count, pid_t pid, uint64_t key)
{
	struct subject *subject;

	for (size_t i = 0; i < count; i++) {
		subject = old[i];
		if (subject && subject->pid == pid && subject->key == key) {
			old[i] = NULL;
			return subject;
		}
	}
	subject = must_calloc(1, sizeof(*subject));
	subject->pid = subject->program.pid = pid;
	subject->key = key;
	subject->tasks_fd = subject->program.space.memory = -1;
	return subject;
}

/* The session's processes by pid. Those that are not to be read stand as NULL. */
static void index_order(const struct stacks_order *order, struct map *joined)
{
	for (size_t i = 0; i < order->other_count; i++)
		map_get(joined, &order->others[i], sizeof(pid_t), sizeof(void *));
	for (size_t i = 0; i < order->subjects.process_count; i++) {
		const struct process_info *info = &order->subjects.processes[i].info;

		*(const struct process_info **)map_get(joined, &info->pid, sizeof(pid_t),
						       sizeof(void *)) = info;
	}
}

static const struct process_info *named_ancestor(const struct subjects *subjects,
						 const struct map *joined, pid_t pid)
{
	const struct lineage *at = find_lineage(subjects, pid);

	for (int i = 0; at && i < ANCESTORS_MAX; i++, at = find_lineage(subjects, at->parent)) {
		const struct process_info **found = map_find(joined, &at->parent, sizeof(pid_t));

		if (found)
			return *found;
	}
	return NULL;
}

void subjects_update(struct subjects *subjects, const struct stacks_order *order)
{
	SCOPED struct subject **old = subjects->list;
	const size_t old_count = subjects->count;
	struct map joined = {0};

	update_lineage(subjects);
	index_order(order, &joined);
	subjects->list = NULL;
	subjects->count = 0;
	for (size_t i = 0; i < order->subjects.process_count; i++) {
		const struct process_info *info = &order->subjects.processes[i].info;
		struct subject *subject = take_subject(old, old_count, info->pid, info->key);

		subject->is_named = true;
		*ARRAY_PUSH(subjects->list, subjects->count) = subject;
	}
	for (size_t i = 0; i < subjects->lineage_count; i++) {
		const pid_t pid = subjects->lineage[i].pid;
		const struct process_info *ancestor = named_ancestor(subjects, &joined, pid);

		/* A job may have started the daemon. */
		if (!ancestor || map_find(&joined, &pid, sizeof(pid)) || pid == getppid() ||
		    subjects->lineage[i].parent == getppid())
			continue;

		struct subject *subject = take_subject(old, old_count, pid, ancestor->key);

		*ARRAY_PUSH(subjects->list, subjects->count) = subject;
	}
	for (size_t i = 0; i < old_count; i++)
		if (old[i])
			subject_free(old[i]);
	map_free(&joined);
}

void subjects_free(struct subjects *subjects)
{
	for (size_t i = 0; i < subjects->count; i++)
		subject_free(subjects->list[i]);
	free(subjects->list);
	free(subjects->lineage);
	*subjects = (struct subjects){0};
}

static void describe_thread(struct subject_thread *thread, pid_t pid, pid_t tid)
{
	pid_t ids[PID_LEVELS_MAX];

	*thread = (struct subject_thread){.own_tid = ids[proc_nested_ids(tid, ids) - 1]};
	thread_open(&thread->thread, pid, tid);
}

/* A thread begins with its maker's name, so that is read more than once. */
static void read_name(struct subject *subject, struct subject_thread *thread)
{
	SCOPED_BUFFER text = {0};
	const char *name = proc_read(thread->thread.tid, "comm", &text);

	snprintf(thread->name, sizeof(thread->name), "%.*s", (int)text.size - (text.size > 0),
		 name);
	thread->name_reads++;
	if (thread->thread.tid == subject->pid ||
	    strncmp(name, OWN_THREADS, strlen(OWN_THREADS)) != 0)
		return;
	thread->is_hidden = true;
	if (thread->notes)
		subject->forget(subject, thread);
}

static void update_threads(struct subject *subject, struct pid_list now)
{
	SCOPED struct subject_thread *old = subject->threads;
	const size_t old_count = subject->thread_count;
	size_t next = 0;

	subject->thread_count = now.count < LIMIT_THREADS ? now.count : LIMIT_THREADS;
	subject->threads = must_calloc(subject->thread_count, sizeof(*old));
	for (size_t i = 0; i < subject->thread_count; i++) {
		while (next < old_count && old[next].thread.tid < now.pids[i])
			forget_thread(subject, &old[next++]);
		if (next < old_count && old[next].thread.tid == now.pids[i])
			subject->threads[i] = old[next++];
		else
			describe_thread(&subject->threads[i], subject->pid, now.pids[i]);
	}
	while (next < old_count)
		forget_thread(subject, &old[next++]);
	if (now.count > LIMIT_THREADS)
		failure_set(&subject->program.problem, "only %d of its threads are read",
			    LIMIT_THREADS);
	free(now.pids);
}

static int survey(struct subject *subject)
{
	pid_t other = subject->pid;

	for (size_t i = 0; i < subject->thread_count && other == subject->pid; i++)
		other = subject->threads[i].thread.tid;
	return program_survey(&subject->program, other);
}

void subject_update(struct subject *subject)
{
	const bool is_new = !subject->program.surveyed_ns;
	struct stat tasks = {0};

	if (is_new)
		subject->tasks_fd = open(proc_path(subject->pid, "task").text, O_PATH | O_CLOEXEC);
	/* That folder has a link for each thread. Once it has none, the pid may be a stranger's. */
	fstat(subject->tasks_fd, &tasks);
	if (tasks.st_nlink <= 2)
		update_threads(subject, (struct pid_list){0});
	else if (tasks.st_nlink - 2 != subject->thread_count || subject->has_lost_thread)
		update_threads(subject, proc_threads(subject->pid));
	subject->has_lost_thread = false;
	for (size_t i = 0; i < subject->thread_count; i++)
		if (!subject->threads[i].is_hidden && subject->threads[i].name_reads < NAME_READS)
			read_name(subject, &subject->threads[i]);
	if (is_new || (subject->error && subject->thread_count &&
		       monotonic_ns() - subject->program.surveyed_ns > RETRY_NS))
		subject->error = survey(subject);
	subject->program.knows_python_threads = false;
}
