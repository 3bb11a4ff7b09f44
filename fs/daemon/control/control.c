#include "fs/daemon/control/control.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "fs/daemon/control/attach.h"
#include "fs/daemon/control/exports.h"
#include "fs/daemon/control/steps.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/rest.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"

static int refuse_after_exit(const struct command *command, struct failure *why)
{
	return FAIL(why, EPERM, "'%.200s': the session has exited, which is final: make a new one",
		    command->text);
}

static bool works_after_exit(enum command_kind kind)
{
	return kind == COMMAND_EXPORT || kind == COMMAND_EXIT || kind == COMMAND_STOP ||
	       kind == COMMAND_STEP;
}

static bool adds_rule(enum command_kind kind)
{
	return kind == COMMAND_DELAY || kind == COMMAND_FAIL;
}

static bool is_detached_by(const void *context, pid_t pid, bool is_attached)
{
	const struct command *command = context;

	return command->pid ? pid_descends_from(pid, command->pid) : is_attached;
}

/* A caller in a container means its own PIDs, as in `attach`, or else those of `ranks`. */
static int check_detach(const struct script *script, struct command *command, bool follows_attach)
{
	struct session *session = script->session;

	collector_lock_drained(session->collector);
	command->pid =
		processes_translate_pid(session->processes, command->pid, script->caller->pid)
			?: command->pid;

	const bool is_found = processes_include(session->processes, is_detached_by, command);

	pthread_mutex_unlock(&session->lock);
	return is_found || follows_attach
		       ? 0
		       : FAIL(script->why, ESRCH,
			      "'%s': the session traces no such process: see `ranks`",
			      command->text);
}

static int check_count(const struct script *script, const struct command *command)
{
	const int error = script->is_for_others
				  ? 0
				  : meters_check(&command->count, script->caller, script->why);

	return error ? FAIL(script->why, -error, "'%.200s': %s", command->text, script->why->text)
		     : 0;
}

/* The session as the script's earlier commands will have left it. */
struct forecast {
	bool has_exited, has_attached;
};

static int check(const struct script *script, struct command *command, struct forecast *forecast)
{
	struct failure *why = script->why;

	if (forecast->has_exited && !works_after_exit(command->kind))
		return refuse_after_exit(command, why);
	switch (command->kind) {
	case COMMAND_EXIT:
		forecast->has_exited = true;
		return 0;
	case COMMAND_ATTACH:
		forecast->has_attached = true;
		return attach_check(script->session, script->caller, command->pid, why);
	case COMMAND_DETACH:
		return command->pid ? check_detach(script, command, forecast->has_attached) : 0;
	case COMMAND_COUNT:
		return check_count(script, command);
	case COMMAND_DELAY:
	case COMMAND_FAIL:
	case COMMAND_HEAL:
		return access_check(script->session->access, script->caller, RIGHT_OWN, why)
			       ? FAIL(why, EPERM, "'%.200s': %s", command->text, why->text)
			       : 0;
	default:
		return 0;
	}
}

/* With the lock. Other scripts may add their rules at any point, even just after our `heal`. */
static int reserve_rules(struct script *script, struct rules *rules)
{
	size_t present = rules_count(rules), added = 0;

	for (size_t i = 0; i < script->list.count; i++) {
		const struct command *command = &script->list.commands[i];

		added += adds_rule(command->kind);
		present = command->kind == COMMAND_HEAL ? 0 : present + adds_rule(command->kind);
		if (adds_rule(command->kind) &&
		    present + rules_reserved(rules) > LIMIT_FAULT_RULES) {
			script->list.failed_line = command->line;
			return FAIL(script->why, E2BIG,
				    "'%.200s': a session takes at most %d rules: `heal` first",
				    command->text, LIMIT_FAULT_RULES);
		}
	}

	const int shared = added ? rules_share(rules) : 0;

	if (shared < 0)
		return FAIL(script->why, -shared, "cannot share the rules: %s", strerror(-shared));
	script->rules_reserved = added;
	rules_reserve(rules, (ptrdiff_t)added);
	return 0;
}

int control_begin(struct script *script, const char *bytes, size_t size)
{
	struct session *session = script->session;
	struct command_list *list = &script->list;
	struct forecast forecast = {.has_exited = settings_values(session->settings)->state ==
						  SESSION_EXITED};
	int error = commands_parse(bytes, size, list, script->why);

	collector_await_rejoins(session->collector);
	for (size_t i = 0; i < list->count && !error; i++) {
		error = check(script, &list->commands[i], &forecast);
		list->failed_line = error ? list->commands[i].line : 0;
	}
	if (error)
		return error;
	pthread_mutex_lock(&session->lock);
	error = reserve_rules(script, session->rules);
	pthread_mutex_unlock(&session->lock);
	return error;
}

int control_end(struct script *script, int error)
{
	struct session *session = script->session;

	if (script->rules_reserved) {
		pthread_mutex_lock(&session->lock);
		rules_reserve(session->rules, -(ptrdiff_t)script->rules_reserved);
		pthread_mutex_unlock(&session->lock);
	}
	if (error && script->list.failed_line > 1)
		failure_set(script->why, "line %u: %s", script->list.failed_line,
			    script->why->text);
	if (error)
		log_line(session->log, "refused: %s", script->why->text);
	commands_free(&script->list);
	return error;
}

/* Returns whether any rank had paused itself. */
static bool end_pauses(const struct processes *processes)
{
	bool was_any = false;

	for (struct process *process = processes_first(processes); process;
	     process = process->next) {
		was_any |= process->is_paused;
		process->is_paused = false;
	}
	return was_any;
}

static int start(const struct script *script, const struct command *command, struct failure *why)
{
	struct session *session = script->session;
	const bool resumes = !script->keeps_pauses && end_pauses(session->processes);
	const struct setting_values *values = settings_values(session->settings);
	const int64_t duration_ns = command->duration_ns;

	settings_pause_sampling(session->settings, false);
	if (values->state == SESSION_RECORDING && !values->stop_at_ns && !duration_ns && !resumes)
		return 0;

	const int error = duration_ns ? collector_start(session->collector) : 0;

	if (error)
		return FAIL(why, -error, "cannot keep the time: %s", strerror(-error));
	settings_set_state(session->settings, SESSION_RECORDING,
			   duration_ns ? ts_now(&session->epoch) + duration_ns : 0);
	if (duration_ns)
		collector_wake(session->collector);
	recorder_commit(session->recorder, command->text);
	return 0;
}

/* The commands that only change the session. With the lock, and with all before them drained. */
static int change(struct script *script, const struct command *command)
{
	struct session *session = script->session;
	const struct setting_values *values = settings_values(session->settings);

	if ((values->state == SESSION_EXITED || values->is_removed) &&
	    !works_after_exit(command->kind))
		return refuse_after_exit(command, script->why);
	switch (command->kind) {
	case COMMAND_START:
		return start(script, command, script->why);
	case COMMAND_STOP:
		recorder_stop(session->recorder);
		return 0;
	case COMMAND_MARK:
		recorder_mark(session->recorder, command->mark, script->caller->held_ns);
		return 0;
	case COMMAND_STEP:
		/* As `export`, it leaves no event. */
		settings_apply(session->settings, command);
		settings_save(session->settings);
		log_line(session->log, "%s", command->text);
		return 0;
	case COMMAND_EXIT:
		if (values->state == SESSION_EXITED)
			return 0;
		settings_set_state(session->settings, SESSION_EXITED, 0);
		rules_clear(session->rules);
		break;
	case COMMAND_DETACH:
		processes_release(session->processes, is_detached_by, command);
		break;
	default:
		settings_apply(session->settings, command);
		break;
	}
	if (adds_rule(command->kind)) {
		rules_reserve(session->rules, -1);
		script->rules_reserved--;
	}
	recorder_commit(session->recorder, command->text);
	if (command->kind == COMMAND_KEEP)
		recorder_keep(session->recorder);
	return 0;
}

int control_apply(struct script *script, const struct command *command)
{
	struct session *session = script->session;
	int error = 0;

	if (command->kind == COMMAND_EXPORT) {
		/* It leaves no `control` event, which would change a finished session's files. */
		error = exports_run(session, script->caller, &command->export, script->why);
		if (!error)
			log_line(session->log, "%s", command->text);
		return error;
	}
	if (command->kind == COMMAND_ATTACH)
		error = attach_run(session, script->caller, command->pid, script->why);
	collector_lock_drained(session->collector);
	if (command->kind != COMMAND_ATTACH)
		error = change(script, command);
	else if (!error && settings_values(session->settings)->state != SESSION_EXITED)
		recorder_commit(session->recorder, command->text);
	collector_follow_settings(session->collector);
	pthread_mutex_unlock(&session->lock);
	return error;
}

void control_await(struct session *session, const struct command *command)
{
	struct failure why;

	if (command->kind == COMMAND_STEP && steps_recount(session, NULL, &why))
		log_line(session->log, "%s", why.text);
	pthread_mutex_lock(&session->lock);
	switch (command->kind) {
	case COMMAND_START:
	case COMMAND_TRACE:
		processes_await(session->processes, AWAIT_RUNTIMES, &session->lock);
		break;
	case COMMAND_STOP:
		processes_await(session->processes, AWAIT_RUNTIMES, &session->lock);
		collector_drain(session->collector);
		break;
	case COMMAND_BUFFER:
	case COMMAND_DELAY:
	case COMMAND_FAIL:
	case COMMAND_HEAL:
		processes_await(session->processes, AWAIT_LINK, &session->lock);
		break;
	case COMMAND_EXIT:
		processes_await(session->processes, AWAIT_RUNTIMES, &session->lock);
		processes_release(session->processes, NULL, NULL);
		collector_await_released(session->collector);
		break;
	case COMMAND_DETACH:
		collector_await_released(session->collector);
		break;
	default:
		break;
	}
	if (command->kind == COMMAND_COUNT || command->kind == COMMAND_STOP ||
	    command->kind == COMMAND_EXIT)
		meters_await(session->meters);
	/* `start` must not wait, or a program's gputrace_start would be held up by its symbols. */
	if (command->kind == COMMAND_START)
		sampler_wake(session->sampler);
	else if (command->kind == COMMAND_SAMPLE || command->kind == COMMAND_STOP ||
		 command->kind == COMMAND_EXIT || command->kind == COMMAND_DETACH)
		sampler_await(session->sampler);
	pthread_mutex_unlock(&session->lock);
}

void control_make_final(struct session *session)
{
	pthread_mutex_lock(&session->lock);

	const bool was_final = recorder_progress(session->recorder)->is_final;

	if (!was_final)
		collector_finish(session->collector);
	ingest_rest(session);
	pthread_mutex_unlock(&session->lock);
	if (totals_are_large(session->totals))
		malloc_trim(0);
	if (!was_final && !settings_values(session->settings)->is_removed &&
	    store_sync(session->store))
		log_line(session->log, "the store could not be flushed to the disk");
}

void control_exit(struct session *session)
{
	const struct command command = {.kind = COMMAND_EXIT, .text = (char[]){"exit"}};
	struct failure why;

	control_apply(&(struct script){.session = session, .why = &why}, &command);
	control_await(session, &command);
	control_make_final(session);
}
