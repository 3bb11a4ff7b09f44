#include "fs/daemon/watch/hang.h"

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/session/alerts.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/render/hang.h"

static void clues_free(struct clues *clues)
{
	free(clues->frames.threads);
	free(clues->unreceived.sends);
}

void hang_render(struct session *session, struct buffer *out)
{
	struct live_state state = {0};
	struct clues clues = {0};
	struct map jobs;

	nodes_live(session->nodes, &state);
	diagnose(&state, &jobs);
	for (size_t i = 0; i < jobs.count; i++) {
		want_frames(jobs.values[i], &clues.frames);
	}
	render_verdicts(&jobs, &clues, out);
	nodes_add_caveat(session->nodes, out);
	clues_free(&clues);
	diagnosis_free(&jobs);
	live_free(&state);
}

static void raise_hang(struct session *session, struct job *job, struct alert alert,
		       bool knows_culprits)
{
	SCOPED_BUFFER story = {0}, text = {0};
	SCOPED int32_t *ranks = NULL;
	struct clues clues = {0};

	want_frames(job, &clues.frames);
	render_verdict(job, &clues, &story);
	nodes_add_caveat(session->nodes, &story);
	if (!knows_culprits && job->verdict != ROLE_STALLED)
		buffer_puts(&text, "The cause may lie with ranks that are not seen here. ");
	alert_text_of_lines(&text, buffer_text(&story));
	buffer_putc(&story, '\n');
	for (size_t i = 0; knows_culprits && i < job->actor_count; i++)
		if (job->actors[i]->role == job->verdict)
			*ARRAY_PUSH(ranks, alert.rank_count) = job->actors[i]->rank;
	alert.ranks = ranks;
	alert.site = telling_site(job, &clues.frames);
	alert.text = buffer_text(&text);
	alert.postmortem = buffer_text(&story);
	alerts_raise(session->alerts, &alert);
	clues_free(&clues);
}

void hang_raise(struct session *session, struct job *job, const struct finding *finding,
		bool is_local)
{
	const struct alert alert = {.kind = finding->kind,
				    .key = finding->key,
				    .job = job_id(job),
				    .lasted_ns = finding->lasted_ns,
				    .is_local = is_local};

	if (finding->kind == ALERT_HANG)
		raise_hang(session, job, alert, finding->knows_culprits);
	if (finding->kind != ALERT_RESUMED)
		return;

	SCOPED char *text = must_format("The job goes on, after it was held up for about %s.",
					readable_duration((double)finding->lasted_ns).text);
	struct alert resumed = alert;

	resumed.text = text;
	alerts_raise(session->alerts, &resumed);
}
