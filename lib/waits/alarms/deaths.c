#include "lib/waits/alarms/deaths.h"

#include <signal.h>

#include "lib/abi/launchers.h"
#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/text/units.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

/* Ends that are this close may have been noticed in either order. */
#define TIE_NS (250 * NS_PER_MS)
#define TIMEOUT_LEAST_NS (5 * NS_PER_S)
#define SHELL_SIGNAL_BASE 128
#define FATES_SHOWN 256
#define WAYS_SHOWN 4

enum failing {
	FAILING_NONE,
	FAILING_KILLED, /* from outside, for all that is known */
	FAILING_EXIT,
	FAILING_ABORT, /* it asked for the job's end */
	FAILING_CRASH,
};

static bool is_request_to_end(int signal)
{
	return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

/* A handler that tidies up often exits as a shell would report the signal. */
static int signal_behind(const struct ending *ending)
{
	const int reported = ending->status - SHELL_SIGNAL_BASE;

	return ending->signal ?: is_request_to_end(reported) ? reported : 0;
}

const struct live_thread *last_call_of(const struct live_process *process)
{
	const struct live_thread *best = NULL;

	for (size_t i = 0; i < process->thread_count; i++) {
		const struct live_thread *thread = &process->threads[i];

		if (thread->call->length && call_has_role(thread->call, CALL_ABORTS))
			return thread;
		if (thread->call->length && (!best || thread->quiet_ns < best->quiet_ns))
			best = thread;
	}
	return best;
}

static bool is_unfinalized(const struct live_process *process)
{
	return (process->flags & (STATUS_MPI_STARTED | STATUS_MPI_FINISHED |
				  STATUS_FAILED_SILENT)) == STATUS_MPI_STARTED;
}

static bool is_in_abort(const struct live_thread *thread)
{
	return thread && thread->flags && call_has_role(thread->call, CALL_ABORTS);
}

/* The exception that ends it, or empty. */
static const char *exception_of(const struct live_process *process)
{
	const char *words = text_of(process->last_words);

	return !strcmp(words, LAST_WORDS_SIGNAL) || !strcmp(words, LAST_WORDS_FOREIGN) ? "" : words;
}

static enum failing failing_of(const struct live_process *process)
{
	const struct ending *ending = &process->ending;

	if ((process->state != STATE_DIED && process->state != STATE_EXITED) || ending->is_by_exec)
		return FAILING_NONE;
	if (is_crash(ending->signal))
		return FAILING_CRASH;
	if (process->is_helper)
		return FAILING_NONE;
	if (ending->was_aborting || is_in_abort(last_call_of(process)))
		return FAILING_ABORT;
	if (process->state == STATE_EXITED && !ending->status && !is_unfinalized(process))
		return FAILING_NONE;
	/* Python takes so long to end that its launcher may come first. */
	if (*exception_of(process) && !ending->had_lost_parent)
		return FAILING_EXIT;
	if (signal_behind(ending) || ending->had_lost_parent ||
	    (process->state == STATE_DIED && !ending->has_status))
		return FAILING_KILLED;
	return FAILING_EXIT;
}

bool process_has_failed(const struct live_process *process)
{
	return failing_of(process) != FAILING_NONE;
}

static bool is_failed_rank(const struct live_process *process)
{
	return !process->is_helper && process_has_failed(process);
}

/* How long before now it failed. One that aborts is often killed along with the rest. */
static int64_t failed_ago(const struct live_process *process)
{
	const struct live_thread *last = last_call_of(process);

	return process->ended_ns +
	       (is_in_abort(last) ? clamp(last->age_ns, 0, DEATH_SETTLES_NS) : 0);
}

/* How long after `first` the other ended. */
static int64_t delay_of(const struct live_process *first, const struct live_process *other)
{
	return first->ended_ns - other->ended_ns;
}

static const struct live_process *earliest_failure(const struct company *company,
						   enum failing least)
{
	const struct live_process *first = NULL;

	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *process = company->processes[i];

		if (!process->is_helper && failing_of(process) >= least &&
		    (!first || failed_ago(process) > failed_ago(first)))
			first = process;
	}
	return first;
}

/* Finds those that the same blow took as `first`. Returns how many outlived it by longer. */
static size_t gather_killed(const struct company *company, struct death *death)
{
	const struct live_process *first = death->first;
	const int signal = signal_behind(&first->ending);
	size_t survivors = 0;

	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *other = company->processes[i];
		const bool has_ended = other->state != STATE_RUNNING;
		const bool is_soon = has_ended && delay_of(first, other) <= KILLED_TOGETHER_NS;
		const int its_signal = signal_behind(&other->ending);

		if (other->is_helper || other->state == STATE_DETACHED ||
		    (has_ended && delay_of(first, other) < 0))
			continue;
		if (is_soon && failing_of(other) == FAILING_KILLED &&
		    (its_signal == signal || !its_signal || !signal))
			*ARRAY_PUSH(death->culprits, death->culprit_count) = other->info.rank;
		else /* A request to end may be caught, and answered in any way. */
			survivors += !is_soon || !is_request_to_end(signal);
	}
	return survivors;
}

static bool is_alone(const struct company *company, const struct live_process *first)
{
	for (size_t i = 0; i < company->count; i++)
		if (company->processes[i]->info.rank != first->info.rank)
			return false;
	return first->world_size <= 1;
}

/* Those that are killed first are at fault only if the others were spared for a while. */
static void judge_killing(const struct company *company, struct death *death)
{
	const struct live_process *first = death->first;
	const size_t survivors = gather_killed(company, death);
	const bool is_cancelled =
		!survivors || first->ending.had_lost_parent ||
		(death->culprit_count > 1 && is_request_to_end(signal_behind(&first->ending)));

	if (!is_cancelled || is_alone(company, first))
		return;
	death->culprit_count = 0;
	if (!company->is_whole)
		death->first = NULL; /* the cause may be out of sight */
}

static bool is_in_world_call(const struct live_process *process)
{
	const struct live_thread *last = last_call_of(process);

	return last && last->flags && last->api == WORLD_API;
}

/*
 * A launcher may kill the rest before the rank that failed has quite ended. But a rank also fails
 * when it loses a partner that was killed, and then by an abort or an exit.
 */
static bool was_overtaken(const struct live_process *own, const struct live_process *killed,
			  size_t killed_count)
{
	const int signal = own->ending.signal;

	if (is_in_world_call(killed) && !is_in_world_call(own) && killed->ending.signal == SIGKILL)
		return true;
	return failing_of(own) >= FAILING_ABORT &&
	       (killed_count > 1 || is_request_to_end(killed->ending.signal) ||
		(signal && signal != SIGABRT));
}

/* It aborts a rank that is sent more than it expects, whichever of the two is right. */
static bool is_aborted_by_gloo(const struct live_process *process)
{
	return process->ending.signal == SIGABRT && !*text_of(process->last_site) &&
	       process->flags & STATUS_IN_BACKGROUND;
}

static bool is_in_long_wait(const struct live_process *process)
{
	for (size_t i = 0; i < process->thread_count; i++) {
		const struct live_thread *thread = &process->threads[i];

		if (thread->flags && thread->target_count && thread->quiet_ns >= TIMEOUT_LEAST_NS &&
		    api_has(thread->api, TRAIT_ON_DEVICE))
			return true;
	}
	return false;
}

/* PyTorch's watchdog aborts a rank whose NCCL operation has timed out. */
static bool is_victim(const struct live_process *process)
{
	return process->flags & STATUS_PEER_FAILED || is_aborted_by_gloo(process) ||
	       (process->ending.signal == SIGABRT && is_in_long_wait(process));
}

static bool is_behind(const struct live_process *process, const struct live_process *victim)
{
	for (size_t i = 0; i < victim->comm_count; i++)
		for (size_t j = 0; j < process->comm_count; j++)
			if (process->comms[j].id == victim->comms[i].id &&
			    process->comms[j].api == victim->comms[i].api &&
			    process->comms[j].entered < victim->comms[i].entered)
				return true;
	return false;
}

/* The first to end had only waited in vain: for one that was failing itself, or that never came. */
static struct death look_behind_victim(const struct company *company,
				       const struct live_process *victim)
{
	struct death death = {.first = victim, .is_of_victim = true};

	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *other = company->processes[i];
		const struct live_thread *last = last_call_of(other);

		if (other->is_helper || is_victim(other) || is_in_long_wait(other))
			continue;
		if (failing_of(other) >= FAILING_EXIT || other->ending.is_by_oom_killer ||
		    name_or_empty(other->last_words)->length) {
			death = (struct death){other, death.culprits, .culprit_count = 0};
			*ARRAY_PUSH(death.culprits, death.culprit_count) = other->info.rank;
			break;
		}
		if (!(last && last->flags) && !is_aborted_by_gloo(victim) &&
		    is_behind(other, victim))
			*ARRAY_PUSH(death.culprits, death.culprit_count) = other->info.rank;
	}
	return death;
}

struct death find_death(const struct company *company)
{
	const struct live_process *first = earliest_failure(company, FAILING_KILLED);
	struct death death = {.first = first};

	for (enum failing least = FAILING_ABORT; least >= FAILING_EXIT; least--) {
		const struct live_process *own = earliest_failure(company, least);

		if (!own || failing_of(death.first) != FAILING_KILLED ||
		    failed_ago(first) - failed_ago(own) >= TIE_NS)
			continue;
		gather_killed(company, &death);
		if (was_overtaken(own, first, death.culprit_count))
			death.first = own;
		death.culprit_count = 0;
	}
	if (death.first && is_victim(death.first))
		return look_behind_victim(company, death.first);
	if (death.first && failing_of(death.first) == FAILING_KILLED)
		judge_killing(company, &death);
	else if (death.first)
		*ARRAY_PUSH(death.culprits, death.culprit_count) = death.first->info.rank;
	return death;
}

static void put_end(struct buffer *out, const struct live_process *process)
{
	const struct live_thread *last = last_call_of(process);

	if (process->state == STATE_RUNNING)
		buffer_puts(out, "still runs");
	else if (process->state == STATE_DETACHED)
		buffer_puts(out, "was detached");
	else
		put_ending(out, process);
	if (process->state == STATE_EXITED && is_unfinalized(process))
		buffer_puts(out, " without calling MPI_Finalize");
	put_named(out, " in ", text_of(process->last_function));
	put_site(out, text_of(process->last_site));
	if (last)
		put_call(out, last->flags ? ", in " : ", after ", last);
	put_named(out, ", inside range ", last ? last->range->text : NULL);
	put_named(out, ": ", exception_of(process));
}

static void put_who(struct buffer *out, const struct live_process *process)
{
	buffer_printf(out, "%s %d (", process->is_helper ? "A helper of rank" : "Rank",
		      process->info.rank);
	put_process(out, process);
	buffer_puts(out, ") ");
}

static void tell_victim(struct buffer *out, const struct death *death)
{
	struct rank_list absent = {0};

	put_who(out, death->first);
	put_end(out, death->first);
	if (is_aborted_by_gloo(death->first)) {
		buffer_puts(
			out,
			".\nGloo aborts a rank that is sent more than it expects, so it may be a victim: see any `mismatch` row.\n");
		return;
	}
	buffer_puts(out, ".\nIt had waited in vain for ");
	for (size_t i = 0; i < death->culprit_count; i++)
		rank_list_add(&absent, death->culprits[i]);
	if (absent.count)
		rank_list_phrase(out, &absent, false);
	buffer_puts(out, death->culprit_count ? ", which never came to that collective.\n"
					      : "others, so it is not seen to be at fault.\n");
}

static void tell_cause(struct buffer *out, const struct death *death)
{
	const struct live_process *first = death->first;
	struct rank_list culprits = {0};

	if (death->is_of_victim) {
		tell_victim(out, death);
		return;
	}
	if (!death->culprit_count && first->ending.signal == SIGKILL) {
		buffer_puts(out, "All ranks were killed at once, so none is seen to be at fault. "
				 "The job was cancelled, or its launcher ended it when one rank "
				 "was killed, as when memory runs out.\n");
		return;
	}
	if (!death->culprit_count) {
		buffer_puts(
			out,
			first->ending.had_lost_parent
				? "The job's launcher has gone, so no rank is at fault.\n"
				: "The job was cancelled or killed as a whole, so no rank is seen to be at fault.\n");
		return;
	}
	put_who(out, first);
	put_end(out, first);
	buffer_puts(out, ".\n");
	for (size_t i = 0; i < death->culprit_count; i++)
		if (death->culprits[i] != first->info.rank)
			rank_list_add(&culprits, death->culprits[i]);
	if (culprits.count) {
		buffer_puts(out, "So did ");
		rank_list_phrase(out, &culprits, false);
		buffer_puts(out, ", at the same time.\n");
	}
	if (first->ending.was_aborting && !is_in_abort(last_call_of(first)))
		buffer_puts(out, "That call had met an error, for which MPI ended the job.\n");
	if (first->flags & (STATUS_FAILED_SILENT | STATUS_FAILED_HANG))
		buffer_puts(out, "It was under a `fail` rule.\n");
	if (first->attempt)
		buffer_printf(out, "This was attempt %u.\n", first->attempt);
}

static bool is_culprit(const struct death *death, const struct live_process *process)
{
	return process == death->first ? death->culprit_count > 0 || death->is_of_victim
	       : death->is_of_victim   ? false
	       : death->culprit_count > 1 && failing_of(process) == FAILING_KILLED
		       ? bsearch(&process->info.rank, death->culprits, death->culprit_count,
				 sizeof(int32_t), compare_int32) != NULL
		       : false;
}

static void tell_others(struct buffer *out, const struct company *company,
			const struct death *death)
{
	struct map by_way = {0};
	const char *when = "After that, ";

	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *other = company->processes[i];
		SCOPED_BUFFER way = {0};

		if (other->state == STATE_RUNNING && !other->is_helper)
			buffer_puts(&way, "ran on");
		else if (is_failed_rank(other) && !is_culprit(death, other))
			put_ending(&way, other);
		else
			continue;
		if (other->state != STATE_RUNNING && delay_of(death->first, other) < -TIE_NS)
			when = "Besides, ";
		rank_list_add(map_get(&by_way, way.data, way.size, sizeof(struct rank_list)),
			      other->info.rank);
	}
	for (size_t i = 0; i < by_way.count; i++) {
		struct rank_list *ranks = by_way.values[i];

		if (i >= WAYS_SHOWN) {
			free(ranks->ranks);
			continue;
		}
		buffer_puts(out, i ? "; " : death->culprit_count ? when : "");
		buffer_printf(out, "%zu %srank%s (", ranks->count,
			      death->culprit_count ? "other " : "", ranks->count == 1 ? "" : "s");
		rank_list_plain(out, ranks, WAYS_SHOWN);
		buffer_printf(out, ") %s", (const char *)map_key(ranks));
	}
	buffer_puts(out, by_way.count > WAYS_SHOWN ? "; and more.\n" : by_way.count ? ".\n" : "");
	map_free(&by_way);
}

/* A data loader that the kernel kills for its memory makes its rank fail a little later. */
static void tell_killed_helper(struct buffer *out, const struct company *company,
			       const struct live_process *first)
{
	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *helper = company->processes[i];
		const int64_t before_ns = -delay_of(first, helper);

		if (helper->is_helper && helper->info.rank == first->info.rank &&
		    helper->ending.signal == SIGKILL && before_ns > 0 &&
		    before_ns < 60 * NS_PER_S) {
			buffer_printf(out, "Its helper, pid %d, had died of SIGKILL %s before.\n",
				      helper->info.pid, readable_duration((double)before_ns).text);
			return;
		}
	}
}

void tell_death(struct buffer *out, const struct company *company, const struct death *death)
{
	ARRAY_SORT(death->culprits, death->culprit_count, compare_int32);
	tell_cause(out, death);
	if (death->first->is_helper)
		return;
	if (death->culprit_count && failing_of(death->first) != FAILING_KILLED)
		tell_killed_helper(out, company, death->first);
	tell_others(out, company, death);
	if (!company->is_whole)
		buffer_puts(out,
			    "Not all ranks are seen here, so another may have failed before.\n");
}

static int compare_ends(const void *left, const void *right)
{
	const struct live_process *a = *(const struct live_process *const *)left;
	const struct live_process *b = *(const struct live_process *const *)right;

	return ORDER(a->state == STATE_RUNNING, b->state == STATE_RUNNING)
		       ?: ORDER(b->ended_ns, a->ended_ns) ?: ORDER(a->info.rank, b->info.rank);
}

void tell_fates(struct buffer *out, const struct company *company, const struct death *death)
{
	ARRAY_SORT(company->processes, company->count, compare_ends);
	for (size_t i = 0; i < company->count && i < FATES_SHOWN; i++) {
		const struct live_process *process = company->processes[i];
		const int64_t delay_ns = delay_of(death->first, process);

		put_who(out, process);
		put_end(out, process);
		if (process->state != STATE_RUNNING && process != death->first)
			buffer_printf(out, ", %s %s",
				      readable_duration((double)llabs(delay_ns)).text,
				      delay_ns < 0 ? "earlier" : "later");
		buffer_puts(out, ".\n");
	}
	if (company->count > FATES_SHOWN)
		buffer_printf(out, "%zu more processes are left out.\n",
			      company->count - FATES_SHOWN);
}
