#include "fs/daemon/cluster/commands.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "fs/daemon/cluster/forward.h"
#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/settings.h"

/* A mark is one event, a PID means something on one node only, and an export is the head's. */
static bool is_for_all_nodes(const struct command *command)
{
	return command->kind != COMMAND_MARK && command->kind != COMMAND_ATTACH &&
	       command->kind != COMMAND_EXPORT &&
	       (command->kind != COMMAND_DETACH || !command->pid);
}

/* On the other nodes. It is told last, so that one out of reach keeps no line from the rest. */
struct outcome {
	int error;
	struct failure why;
};

/* A command's turn keeps the other nodes to the order in which this one applied them. */
static int run_one(struct script *script, const struct command *command, bool forwards,
		   struct outcome *elsewhere)
{
	struct nodes *nodes = script->session->nodes;

	if (command->kind == COMMAND_EXPORT)
		nodes_fetch_events(nodes, script->caller);
	if (forwards)
		pthread_mutex_lock(&nodes->order_lock);

	const int error = control_apply(script, command);
	const uint64_t turn = forwards && !error ? nodes->turns_taken++ : 0;

	if (forwards)
		pthread_mutex_unlock(&nodes->order_lock);
	if (error)
		return error;
	control_await(script->session, command);
	if (forwards)
		elsewhere->error = forward_command(nodes, turn, command->text, &elsewhere->why)
					   ?: elsewhere->error;
	if (command->kind == COMMAND_EXIT) {
		/* `follow` ends once the store is final, so the others' last events come first. */
		if (forwards)
			nodes_fetch_events(nodes, NULL);
		control_make_final(script->session);
	}
	return 0;
}

static int run(struct script *script, const char *bytes, size_t size, bool is_head)
{
	struct outcome elsewhere = {0};
	int error =
		access_check(script->session->access, script->caller, RIGHT_CONTROL, script->why);

	if (error)
		return error;
	error = control_begin(script, bytes, size);
	for (size_t i = 0; i < script->list.count && !error; i++) {
		const struct command *command = &script->list.commands[i];

		error = run_one(script, command, is_head && is_for_all_nodes(command), &elsewhere);
		if (error && i)
			failure_set(script->why, "%s (the lines before it were applied)",
				    script->why->text);
	}
	if (!error && elsewhere.error)
		error = FAIL(script->why, -elsewhere.error, "%s", elsewhere.why.text);
	return control_end(script, error);
}

static bool is_bare_head(struct session *session)
{
	pthread_mutex_lock(&session->nodes->lock);
	const struct head *head = nodes_running_head(session->nodes);
	const bool has_others = head && session->nodes->list.count;

	pthread_mutex_lock(&session->lock);
	const bool has_ranks = processes_glance(session->processes).has_running;

	pthread_mutex_unlock(&session->lock);
	pthread_mutex_unlock(&session->nodes->lock);
	return has_others && !has_ranks;
}

int commands_run(struct session *session, const struct caller *caller, const char *bytes,
		 size_t size, struct failure *why)
{
	/* A head with no rank of its own may be a login node. The others check for themselves. */
	return run(&(struct script){session, caller, .why = why,
				    .is_for_others = is_bare_head(session)},
		   bytes, size, true);
}

int commands_check(struct session *session, const struct caller *caller, const char *bytes,
		   size_t size, struct failure *why)
{
	struct script script = {session, caller, .why = why};

	return access_check(session->access, caller, RIGHT_CONTROL, why)
		       ?: control_end(&script, control_begin(&script, bytes, size));
}

int commands_run_once(struct session *session, const struct caller *caller, const char *text,
		      uint64_t key, struct failure *why)
{
	struct nodes *nodes = session->nodes;

	pthread_mutex_lock(&nodes->launch_lock);

	const int error =
		key == nodes->once_key ? 0 : commands_run(session, caller, text, strlen(text), why);

	if (!error)
		nodes->once_key = key;
	pthread_mutex_unlock(&nodes->launch_lock);
	return error;
}

/* Leaves out what would change nothing, so that it leaves no event and restarts no rule. */
static void keep_differences(const char *wanted, const char *own, struct buffer *out)
{
	const char *rules = strstr(wanted, SETUP_RULES), *own_rules = strstr(own, SETUP_RULES);
	const char *state = rules ? strstr(rules, SETUP_STATE) : NULL;
	const size_t own_size = (size_t)(strstr(own_rules, SETUP_STATE) - own_rules);

	if (!state) {
		buffer_puts(out, wanted);
		return;
	}
	for (size_t size; wanted < rules; wanted += size) {
		size = strcspn(wanted, "\n") + 1;
		if (!memmem(own, (size_t)(own_rules - own), wanted, size))
			buffer_append(out, wanted, size);
	}
	buffer_puts(out, strncmp(rules, own_rules, own_size) ? rules : rules + own_size);
}

/* With launch_lock. */
static void choose_commands(struct session *session, enum obedience obedience, const char *text,
			    struct buffer *out)
{
	const enum session_state state = settings_values(session->settings)->state;
	const int64_t date = *text == '#' ? strtoll(text + 1, NULL, 10) : 0;
	struct nodes *nodes = session->nodes;
	struct buffer own = {0};

	if ((obedience == OBEY_SETUP_IF_READY && state != SESSION_READY) ||
	    (obedience == OBEY_SETUP && state == SESSION_EXITED))
		return;
	if (obedience == OBEY_COMMANDS) {
		buffer_puts(out, text);
	} else if (date > nodes->obeyed_date) {
		/* Only a newer one: each mpirun of a script brings the setup of its `launch` again.
		 */
		self_format_setup(session, &own);
		keep_differences(text, buffer_text(&own), out);
		buffer_free(&own);
	}
	nodes->obeyed_date = MAX(date, nodes->obeyed_date);
}

int commands_obey(struct session *session, const struct caller *caller, enum obedience obedience,
		  const char *text, struct failure *why)
{
	SCOPED_BUFFER chosen = {0};

	pthread_mutex_lock(&session->nodes->launch_lock);
	choose_commands(session, obedience, text, &chosen);

	const int error =
		chosen.size ? run(&(struct script){session, caller, .why = why,
						   .is_for_others = obedience != OBEY_COMMANDS},
				  chosen.data, chosen.size, false)
			    : 0;

	pthread_mutex_unlock(&session->nodes->launch_lock);
	return error;
}
