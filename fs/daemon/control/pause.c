#include "fs/daemon/control/pause.h"

#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/pause.h"
#include "lib/base/memory.h"

static bool are_all_paused(const struct processes *processes)
{
	for (struct process *process = processes_first(processes); process; process = process->next)
		if (!process->is_paused && process_role(process) == PROCESS_IS_RANK)
			return false;
	return true;
}

/* With the lock. Returns whether the session has to start. */
static bool change(struct session *session, struct process *process, bool pauses)
{
	const enum session_state state = settings_values(session->settings)->state;
	const bool is_change = process->is_paused != pauses;
	SCOPED char *text =
		must_format("%s%d", pauses ? CONTROL_PAUSE : CONTROL_RESUME, process->info.rank);

	process->is_paused = pauses;
	if (state != SESSION_RECORDING)
		return !pauses && state != SESSION_EXITED;
	if (is_change)
		recorder_commit(session->recorder, text);
	if (are_all_paused(session->processes))
		recorder_stop(session->recorder);
	return false;
}

void pause_set(struct session *session, const struct caller *caller, uint64_t key, bool pauses)
{
	const struct command start = {.kind = COMMAND_START, .text = (char[]){"start"}};
	struct failure why;
	struct script script = {session, caller, &why, .keeps_pauses = true};

	if (access_check(session->access, caller, RIGHT_CONTROL, &why)) {
		log_line(session->log, "refused: MPI_Pcontrol: %s", why.text);
		return;
	}
	collector_lock_drained(session->collector);

	struct process *process = processes_find(session->processes, key);
	const bool starts = process && change(session, process, pauses);

	pthread_mutex_unlock(&session->lock);
	if (starts)
		control_apply(&script, &start);
	control_await(session, pauses ? &(struct command){.kind = COMMAND_STOP} : &start);
}
