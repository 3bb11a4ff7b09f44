/* `gputrace diff`. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/archive/parts.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/ctl/window_name.h"
#include "lib/reports/costs.h"
#include "lib/reports/difference.h"
#include "lib/text/units.h"

struct side {
	const char *operand;
	char *session, *window;
	char *archive; /* which is opened as `session` meanwhile; or NULL */
	struct buffer costs;
};

static bool holds_archive(const char *folder)
{
	SCOPED char *blocks = must_format("%s/%s", folder, archive_file_names[ARCHIVE_BLOCKS]);
	SCOPED char *among_results = must_format("%s/" ARCHIVE_FOLDER, folder);

	return !access(blocks, F_OK) || !access(among_results, F_OK);
}

/* Cuts a window such as /step/0-9 off the path's end, and returns it. */
static char *take_window(char *path)
{
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';

	char *name = strrchr(path, '/');
	char *kind = name ? memrchr(path, '/', (size_t)(name - path)) : NULL;

	kind = kind ? kind + 1 : path;

	SCOPED char *folder = must_format("%.*s", name ? (int)(name - kind) : 0, kind);

	if (!window_kind_named(folder) || holds_archive(path))
		return must_strdup(".");

	char *window = must_strdup(kind);

	kind[-(kind > path)] = '\0';
	return window;
}

static bool is_session(const struct invocation *invocation, const char *name)
{
	struct failure why;

	return session_name_is_valid(name) &&
	       !client_fetch(&invocation->place, WORDS("list", name, "."), NULL, &why);
}

/* The session whose folder in the mount this is, or NULL. */
static char *session_at(const struct invocation *invocation, const char *path)
{
	SCOPED char *real = realpath(path, NULL), *root = realpath(invocation->place.root, NULL);
	const size_t length = root ? strlen(root) : 0;

	return real && root && !strncmp(real, root, length) && real[length] == '/' &&
			       session_name_is_valid(real + length + 1)
		       ? must_strdup(real + length + 1)
		       : NULL;
}

static int find_side(const struct invocation *invocation, struct side *side, char letter)
{
	SCOPED char *path = must_strdup(side->operand);

	side->window = take_window(path);
	side->session = session_at(invocation, *path ? path : ".");
	if (!*path && *side->operand && (!side->session || invocation->session_is_given)) {
		free(side->session);
		side->session = must_strdup(invocation->session);
	}
	if (!side->session && !is_session(invocation, path) && holds_archive(path)) {
		side->archive = must_strdup(path);
		side->session = must_format("diff-%jx-%c", (uintmax_t)random_id(), letter);
	}
	if (!side->session && !session_name_is_valid(path))
		return cli_fail(
			"'%s' is neither a session, an archive's folder nor a window such as s1/step/0-9",
			side->operand);
	side->session = side->session ?: must_strdup(path);
	return EXIT_SUCCESS;
}

static int open_archive(const struct invocation *invocation, const struct side *side)
{
	struct invocation opening = *invocation;

	opening.session = side->session;
	return open_archives(&opening, &side->archive, 1);
}

static int fetch_costs(const struct invocation *invocation, struct side *side, const char *argument)
{
	SCOPED char *path = must_format("%s/.costs", side->window);
	struct failure why;

	side->costs.size = 0;
	if (client_fetch(&invocation->place, WORDS("cat", side->session, path, argument),
			 &side->costs, &why))
		return cli_fail("%s: %s", side->operand, why.text);
	return EXIT_SUCCESS;
}

static bool has_steps(struct side *side)
{
	return status_number(buffer_text(&side->costs), "steps") > 0;
}

static int gather(const struct invocation *invocation, struct side sides[2])
{
	int status = EXIT_SUCCESS;

	for (struct side *side = sides; side < sides + 2 && !status; side++)
		status = (side->archive ? open_archive(invocation, side) : 0)
				 ?: fetch_costs(invocation, side, COSTS_BY_STEP);
	if (status || has_steps(&sides[0]) == has_steps(&sides[1]))
		return status;
	cli_say("%s has no steps, so all of each is compared", sides[has_steps(sides)].operand);
	return fetch_costs(invocation, &sides[has_steps(&sides[1])], "");
}

/* `limit` is a percentage, or infinite. */
static int compare(const struct invocation *invocation, struct side sides[2], double limit)
{
	SCOPED_BUFFER out = {0};
	double totals_ns[2];

	if (gather(invocation, sides))
		return EXIT_FAILURE;
	render_difference(buffer_text(&sides[0].costs), buffer_text(&sides[1].costs), totals_ns,
			  &out);
	for (int i = 0; i < 2; i++) {
		if (totals_ns[i] <= 0)
			return cli_fail("%s has no recorded work to compare", sides[i].operand);
		if (status_number(sides[i].costs.data, "lost") > 0)
			cli_say("%s has lost events, so its figures are too low", sides[i].operand);
	}

	const int error = write_all(STDOUT_FILENO, out.data, out.size);
	const double percent = 100 * (totals_ns[1] / totals_ns[0] - 1);

	if (error)
		return cli_fail("cannot write the output: %s", strerror(-error));
	return percent > limit ? cli_fail("%s is %.1f%% slower than %s, which is over %g%%",
					  sides[1].operand, percent, sides[0].operand, limit)
			       : EXIT_SUCCESS;
}

/* In a child, so that the archives' sessions are removed also after Ctrl-C or a closed pipe. */
static int compare_apart(const struct invocation *invocation, struct side sides[2], double limit)
{
	struct failure why;
	int status = 0;

	signal(SIGCHLD, SIG_DFL);

	const pid_t child = fork();

	if (!child)
		_exit(compare(invocation, sides, limit));
	if (child < 0)
		return cli_fail("cannot fork: %s", strerror(errno));
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	waitpid(child, &status, 0);
	for (int i = 0; i < 2; i++)
		if (sides[i].archive)
			client_fetch(&invocation->place, WORDS("rm", sides[i].session), NULL, &why);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int verb_diff(struct invocation *invocation)
{
	static const struct option options[] = {{"fail-over", required_argument, NULL, 'f'}, {0}};
	double limit = INFINITY;

	while (cli_option(invocation, "", options) != -1) {
		char *end;

		limit = strtod(optarg, &end);
		if (end == optarg || (*end && strcmp(end, "%") != 0) || !isfinite(limit) ||
		    limit < 0)
			return cli_usage(invocation,
					 "--fail-over takes a percentage such as 5, not '%.40s'",
					 optarg);
	}
	if (invocation->argc != 2)
		return cli_usage(invocation, "give two sessions, archives or windows");

	struct side sides[2] = {{.operand = invocation->argv[0]}, {.operand = invocation->argv[1]}};
	int status = find_side(invocation, &sides[0], 'a') ?: find_side(invocation, &sides[1], 'b');

	if (!status)
		status = sides[0].archive || sides[1].archive
				 ? compare_apart(invocation, sides, limit)
				 : compare(invocation, sides, limit);
	for (struct side *side = sides; side < sides + 2; side++) {
		free(side->session);
		free(side->window);
		free(side->archive);
		buffer_free(&side->costs);
	}
	return status;
}
