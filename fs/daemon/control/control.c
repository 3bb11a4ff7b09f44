#include "fs/daemon/control/control.h"

#include <errno.h>
#include <string.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/control/attach.h"
#include "fs/daemon/control/await.h"
#include "fs/daemon/control/exports.h"
#include "fs/daemon/files/follow.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"

static int refuse_after_exit(const struct command *command, struct failure *why)
{
	return FAIL(why, EPERM, "'%.200s': the session has exited, which is final: make a new one",
		    command->text);
}

static bool works_after_exit(enum command_kind kind)
{
	return kind == COMMAND_EXPORT || kind == COMMAND_EXIT || kind == COMMAND_STOP;
}

static bool is_attached(const struct process *process)
{
	return process->page->status.flags & STATUS_ATTACHED;
}

static bool is_detached_by(const struct process *process, const struct command *command)
{
	return command->pid ? pid_descends_from(process->caller.pid, command->pid)
			    : is_attached(process);
}

/* A caller in a container means its own PIDs, as in `attach`, or else those of `ranks`. */
static void translate_detach(struct session *session, const struct caller *caller,
			     struct command *command)
{
	pid_t found = 0;

	if (command->kind != COMMAND_DETACH || !command->pid)
		return;
	session_lock(session);
	for (size_t i = 0; i < session->process_count && !found; i++)
		found = pid_ancestor_known_to(session->processes[i]->caller.pid, command->pid,
					      caller->pid);
	session_unlock(session);
	command->pid = found ? found : command->pid;
}

static int check_detach(struct session *session, const struct command *command, struct failure *why)
{
	bool is_found = !command->pid;

	session_sync(session);
	session_lock(session);
	for (size_t i = 0; i < session->process_count; i++)
		is_found |= is_detached_by(session->processes[i], command);
	session_unlock(session);
	return is_found ? 0
			: FAIL(why, ESRCH, "'%s': the session traces no such process: see `ranks`",
			       command->text);
}

/* The session as the earlier commands of the same write will have left it. */
struct forecast {
	bool has_exited;
	size_t rule_count;
	bool has_attached;
};

static int check_fault(struct session *session, const struct caller *caller,
		       const struct command *command, struct forecast *forecast,
		       struct failure *why)
{
	if (session_check(session, caller, RIGHT_OWN, why))
		return FAIL(why, EPERM, "'%.200s': %s", command->text, why->text);
	forecast->rule_count = command->kind == COMMAND_HEAL ? 0 : forecast->rule_count + 1;
	if (forecast->rule_count > LIMIT_FAULT_RULES)
		return FAIL(why, E2BIG, "'%.200s': a session takes at most %d rules: `heal` first",
			    command->text, LIMIT_FAULT_RULES);
	session_lock(session);
	const int error = rules_prepare(&session->rules);
	session_unlock(session);
	return error ? FAIL(why, -error, "cannot share the rules: %s", strerror(-error)) : 0;
}

static int check(struct session *session, const struct caller *caller,
		 const struct command *command, struct forecast *forecast, struct failure *why)
{
	if (forecast->has_exited && !works_after_exit(command->kind))
		return refuse_after_exit(command, why);
	switch (command->kind) {
	case COMMAND_EXIT:
		forecast->has_exited = true;
		return 0;
	case COMMAND_ATTACH:
		forecast->has_attached = true;
		return attach_check(session, caller, command->pid, why);
	case COMMAND_DETACH:
		return forecast->has_attached ? 0 : check_detach(session, command, why);
	case COMMAND_DELAY:
	case COMMAND_FAIL:
	case COMMAND_HEAL:
		return check_fault(session, caller, command, forecast, why);
	default:
		return 0;
	}
}

/* The event is stored before the settings, so a new daemon finds no state without its cause. */
static void commit(struct session *session, const char *text)
{
	recorder_note(session, EVENT_CONTROL, text);
	processes_publish(session);
	recorder_flush(session);
	settings_save(session);
	session_log(session, "%s", text);
}

void control_stop(struct session *session)
{
	session->stop_at_ns = 0;
	if (session->state != SESSION_RECORDING)
		return;
	session->state = SESSION_STOPPED;
	commit(session, "stop");
}

static int start(struct session *session, const struct command *command, struct failure *why)
{
	if (session->state == SESSION_RECORDING && !session->stop_at_ns && !command->duration_ns)
		return 0;

	const int error = command->duration_ns ? collector_start(session) : 0;

	if (error)
		return FAIL(why, -error, "cannot keep the time: %s", strerror(-error));
	session->state = SESSION_RECORDING;
	session->stop_at_ns =
		command->duration_ns ? session_now(session) + command->duration_ns : 0;
	commit(session, command->text);
	return 0;
}

/* The commands that only change the session. With the lock. */
static int change(struct session *session, const struct command *command, struct failure *why)
{
	if ((session->state == SESSION_EXITED || session->is_removed) &&
	    !works_after_exit(command->kind))
		return refuse_after_exit(command, why);
	/* What happened before a command comes before its event. */
	collector_drain(session);
	switch (command->kind) {
	case COMMAND_START:
		return start(session, command, why);
	case COMMAND_STOP:
		control_stop(session);
		return 0;
	case COMMAND_MARK:
		recorder_note(session, EVENT_MARK, command->mark);
		recorder_flush(session);
		return 0;
	case COMMAND_DELAY:
	case COMMAND_FAIL:
		rules_add(&session->rules, &command->rule);
		break;
	case COMMAND_HEAL:
		rules_clear(&session->rules);
		break;
	case COMMAND_DETACH:
		for (size_t i = 0; i < session->process_count; i++)
			if (is_detached_by(session->processes[i], command))
				process_release(session, session->processes[i]);
		break;
	default:
		settings_apply(&session->settings, command);
		break;
	}
	if (command->kind == COMMAND_KEEP)
		recorder_keep(session);
	commit(session, command->text);
	return 0;
}

static void finish_store(struct session *session)
{
	collector_drop_absent(session, true);
	recorder_flush(session);
	recorder_checkpoint(session);
	store_end_segment(session->store);
	session->is_final = true;
	follow_wake();
}

static void release_agents(struct session *session)
{
	collector_await_rejoins(session);
	session_lock(session);
	if (session->state != SESSION_EXITED) {
		collector_drain(session);
		session->state = SESSION_EXITED;
		session->stop_at_ns = 0;
		rules_clear(&session->rules);
		commit(session, "exit");
	}
	await_agents(session, AWAIT_RUNTIMES);
	for (size_t i = 0; i < session->process_count; i++)
		process_release(session, session->processes[i]);
	await_released(session);
	session_unlock(session);
}

static void make_final(struct session *session)
{
	session_lock(session);

	const bool needs_sync = !session->is_final && !session->is_removed;

	if (!session->is_final)
		finish_store(session);
	session_unlock(session);
	if (needs_sync && store_sync(session->store))
		session_log(session, "the store could not be flushed to the disk");
}

void control_exit(struct session *session)
{
	release_agents(session);
	make_final(session);
}

static void await_effect(struct session *session, enum command_kind kind)
{
	switch (kind) {
	case COMMAND_START:
	case COMMAND_TRACE:
		await_agents(session, AWAIT_RUNTIMES);
		break;
	case COMMAND_STOP:
		await_agents(session, AWAIT_RUNTIMES);
		collector_drain(session);
		break;
	case COMMAND_BUFFER:
	case COMMAND_DELAY:
	case COMMAND_FAIL:
	case COMMAND_HEAL:
		await_agents(session, AWAIT_LINK);
		break;
	case COMMAND_DETACH:
		await_released(session);
		break;
	default:
		break;
	}
}

static int run_attach(struct session *session, const struct caller *caller,
		      const struct command *command, struct failure *why)
{
	const int error = attach_run(session, caller, command->pid, why);

	session_lock(session);
	collector_drain(session);
	if (!error && session->state != SESSION_EXITED)
		commit(session, command->text);
	session_unlock(session);
	return error;
}

/* It leaves no `control` event, which would change a finished session's files. */
static int run_export(struct session *session, const struct caller *caller,
		      const struct command *command, struct failure *why)
{
	session_sync(session);
	nodes_fetch_events(session);

	const int error = exports_run(session, caller, &command->export, why);

	if (!error)
		session_log(session, "%s", command->text);
	return error;
}

static int apply(struct session *session, const struct caller *caller,
		 const struct command *command, struct failure *why)
{
	switch (command->kind) {
	case COMMAND_EXIT:
		release_agents(session);
		return 0;
	case COMMAND_ATTACH:
		return run_attach(session, caller, command, why);
	case COMMAND_EXPORT:
		return run_export(session, caller, command, why);
	default:
		session_lock(session);
		const int error = change(session, command, why);

		if (!error)
			await_effect(session, command->kind);
		session_unlock(session);
		return error;
	}
}

static int run_list(struct session *session, const struct caller *caller, struct command_list *list,
		    bool is_for_all_nodes, struct failure *why)
{
	struct failure elsewhere;
	int error = 0, error_elsewhere = 0;

	collector_await_rejoins(session);
	session_lock(session);
	struct forecast forecast = {session->state == SESSION_EXITED, session->rules.count, false};
	session_unlock(session);

	for (size_t i = 0; i < list->count && !error; i++) {
		translate_detach(session, caller, &list->commands[i]);
		error = check(session, caller, &list->commands[i], &forecast, why);
		list->failed_line = list->commands[i].line;
	}
	if (error)
		return error;
	list->failed_line = 0;
	session->commands_begun++;
	for (size_t i = 0; i < list->count && !error; i++) {
		const struct command *command = &list->commands[i];

		error = apply(session, caller, command, why);
		if (error && i)
			failure_set(why, "%s (the lines before it were applied)", why->text);
		/* A node that is out of reach must not keep the later lines from the rest. */
		if (!error && is_for_all_nodes)
			error_elsewhere =
				nodes_run_command(session, command, &elsewhere) ?: error_elsewhere;
		/* Only now, so that `follow` ends after the other nodes' last events. */
		if (command->kind == COMMAND_EXIT)
			make_final(session);
	}
	return error || !error_elsewhere ? error
					 : FAIL(why, -error_elsewhere, "%s", elsewhere.text);
}

static int run_text(struct session *session, const struct caller *caller, const char *bytes,
		    size_t size, bool is_for_all_nodes, struct failure *why)
{
	struct command_list list = {0};
	int error = session_check(session, caller, RIGHT_CONTROL, why);

	if (error)
		return error;
	error = commands_parse(bytes, size, &list, why);
	if (!error)
		error = run_list(session, caller, &list, is_for_all_nodes, why);
	if (error && list.failed_line > 1)
		failure_set(why, "line %u: %s", list.failed_line, why->text);
	if (error)
		session_log(session, "refused: %s", why->text);
	commands_free(&list);
	return error;
}

int control_run(struct session *session, const struct caller *caller, const char *bytes,
		size_t size, struct failure *why)
{
	return run_text(session, caller, bytes, size, true, why);
}

int control_run_here(struct session *session, const struct caller *caller, const char *bytes,
		     size_t size, struct failure *why)
{
	return run_text(session, caller, bytes, size, false, why);
}
