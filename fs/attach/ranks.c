#include "fs/attach/ranks.h"

#include <string.h>

#include "lib/abi/apis.h"
#include "lib/abi/launchers.h"
#include "lib/base/memory.h"

#define LAUNCHERS                                                                     \
	"mpirun*|mpiexec*|orterun|orted|prterun|prted|hydra_pmi_proxy|srun|torchrun|" \
	"mpispawn|palsd|flux-shell"
#define WRAPPERS "sh|bash|dash|zsh|ksh|csh|tcsh|time|timeout"

struct family {
	struct pid_list all;
	pid_t *parents;
	struct buffer launcher_environment;
	struct pid_list found;
};

static bool is_named(pid_t pid, const char *patterns)
{
	return name_matches(proc_field(pid, "Name").text, patterns);
}

bool is_known_launcher(pid_t pid)
{
	return is_named(pid, LAUNCHERS);
}

static bool has_setting(const struct buffer *environment, const char *setting)
{
	for (size_t at = 0; at < environment->size; at += strlen(environment->data + at) + 1)
		if (!strcmp(environment->data + at, setting))
			return true;
	return false;
}

static bool sets_a_rank(const char *setting)
{
	const size_t length = strcspn(setting, "=");

	for (size_t i = 0; i < LAUNCHER_COUNT; i++)
		if (!strncmp(setting, launchers[i].rank, length) && !launchers[i].rank[length])
			return true;
	return false;
}

/* It was given a rank, and did not just inherit one from the process that was named. */
static bool is_rank(const struct family *family, pid_t pid)
{
	SCOPED_BUFFER environment = {0};
	const char *settings = proc_read(pid, "environ", &environment);
	bool found = false;

	for (size_t at = 0; at < environment.size && !found; at += strlen(settings + at) + 1)
		found = sets_a_rank(settings + at) &&
			!has_setting(&family->launcher_environment, settings + at);
	return found;
}

#define LIBRARY_ROW(id, name, traits, library, ...) library,

static bool has_runtime(pid_t pid)
{
	static const char *const libraries[] = {APIS(LIBRARY_ROW)};
	struct mappings mappings;
	bool found = false;

	mappings_read(&mappings, pid);
	for (size_t i = 0; i < COUNT_OF(libraries) && !found; i++)
		found = libraries[i][0] && mapping_of_code(&mappings, libraries[i]);
	mappings_free(&mappings);
	return found;
}

/* Each of these adds to `found`, and returns whether it did. */
typedef bool collector(struct family *family, pid_t pid);

static bool from_children(struct family *family, pid_t parent, collector *collect)
{
	bool added = false;

	for (size_t i = 0; i < family->all.count; i++)
		if (family->parents[i] == parent)
			added |= collect(family, family->all.pids[i]);
	return added;
}

static bool take(struct family *family, pid_t pid)
{
	*ARRAY_PUSH(family->found.pids, family->found.count) = pid;
	return true;
}

static bool users_of_runtimes(struct family *family, pid_t pid)
{
	return has_runtime(pid) ? take(family, pid) : from_children(family, pid, users_of_runtimes);
}

static bool programs(struct family *family, pid_t pid)
{
	return (is_named(pid, WRAPPERS) && from_children(family, pid, programs)) ||
	       take(family, pid);
}

static bool workers(struct family *family, pid_t pid)
{
	return users_of_runtimes(family, pid) || programs(family, pid);
}

static bool ranks(struct family *family, pid_t pid)
{
	/* A launcher's daemon may itself be another launcher's rank, as orted is srun's. */
	if (is_known_launcher(pid) || !is_rank(family, pid))
		return from_children(family, pid, ranks);
	return workers(family, pid);
}

/* `otherwise` may be NULL. */
static struct pid_list search(pid_t launcher, collector *otherwise)
{
	struct family family = {.all = proc_processes()};

	family.parents = must_calloc(family.all.count + 1, sizeof(*family.parents));
	for (size_t i = 0; i < family.all.count; i++)
		family.parents[i] = (pid_t)proc_number(family.all.pids[i], "PPid");
	proc_read(launcher, "environ", &family.launcher_environment);
	if (!from_children(&family, launcher, ranks) && otherwise && !is_known_launcher(launcher))
		otherwise(&family, launcher);
	buffer_free(&family.launcher_environment);
	free(family.parents);
	free(family.all.pids);
	return family.found;
}

struct pid_list ranks_below(pid_t launcher)
{
	return search(launcher, NULL);
}

struct pid_list ranks_of_task(pid_t task, bool is_a_rank)
{
	return search(task, is_a_rank ? workers : users_of_runtimes);
}
