#include "fs/daemon/ingest/stacks/teams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "fs/daemon/ingest/process/process.h"
#include "lib/base/memory.h"

#define ENDING_PATIENCE_MS 200

bool is_same_team(const struct caller *a, const struct caller *b)
{
	return a->uid == b->uid && a->gid == b->gid && !a->pid == !b->pid;
}

struct process_stacks *stacks_add_process(struct stack_set *set, const struct process_info *info,
					  bool is_helper)
{
	struct process_stacks *process = ARRAY_PUSH(set->processes, set->process_count);

	*process = (struct process_stacks){*info, is_helper, .problem = &name_empty};
	process->info.host = name_pool_copy(&set->names, info->host);
	process->info.command = name_pool_copy(&set->names, info->command);
	return process;
}

static struct team *team_of(struct teams *teams, const struct caller *user)
{
	for (size_t i = 0; i < teams->count; i++)
		if (is_same_team(&teams->list[i].user, user))
			return &teams->list[i];

	struct team *team = ARRAY_PUSH(teams->list, teams->count);

	team->user = *user;
	return team;
}

struct teams teams_gather(const struct processes *processes, const struct rank_set *ranks)
{
	struct teams teams = {0};

	for (struct process *process = processes_first(processes); process; process = process->next)
		if (rank_set_has(ranks, process->info.rank))
			stacks_add_process(&team_of(&teams, &process->caller)->order.subjects,
					   &process->info, process->is_helper);
	for (struct team *team = teams.list; team < teams.list + teams.count; team++)
		for (struct process *process = processes_first(processes); process;
		     process = process->next)
			*ARRAY_PUSH(team->order.others, team->order.other_count) =
				process->caller.pid;
	return teams;
}

void teams_free(struct teams *teams)
{
	for (size_t i = 0; i < teams->count; i++)
		stacks_order_free(&teams->list[i].order);
	free(teams->list);
	*teams = (struct teams){0};
}

int inspector_start(struct inspector *inspector, const char *mode, const struct caller *user,
		    struct failure *why)
{
	if (!user->pid)
		return FAIL(why, ESRCH,
			    "it is outside the daemon's PID namespace; run the daemon outside the "
			    "container, or in the job's");

	const int error = helper_start(&inspector->helper, INSPECTOR_PATH, mode, user, why);

	if (error)
		return error;
	inspector->channel = (struct channel){.fd = inspector->helper.socket};
	fcntl(inspector->channel.fd, F_SETFL, O_NONBLOCK);
	return 0;
}

void inspector_order(struct inspector *inspector, unsigned number, const struct stacks_order *order)
{
	SCOPED_BUFFER bytes = {0};

	stacks_order_put(&bytes, order);
	channel_put(&inspector->channel, STACKS_ORDER, number, bytes.data, bytes.size);
	channel_flush(&inspector->channel);
}

struct pollfd inspector_events(const struct inspector *inspector)
{
	return (struct pollfd){.fd = inspector->channel.fd,
			       .events = channel_has_output(&inspector->channel) ? POLLIN | POLLOUT
										 : POLLIN};
}

int inspector_hear(struct inspector *inspector, struct frame *frame)
{
	channel_flush(&inspector->channel);
	return channel_get(&inspector->channel, frame);
}

void inspector_end(struct inspector *inspector)
{
	struct pollfd end = {.fd = inspector->channel.fd};

	/* Its next message fails, and it exits. Only then is the socket hung up. */
	shutdown(end.fd, SHUT_RD);
	poll(&end, 1, ENDING_PATIENCE_MS);
	helper_end(&inspector->helper, true);
	channel_free(&inspector->channel);
}
