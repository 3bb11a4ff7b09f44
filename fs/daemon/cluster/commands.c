/* Making a node's session like the head's: its settings, its rules and its state. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/control/control.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/socket/node_requests.h"
#include "lib/text/units.h"

#define RULES_BEGIN "heal\n"
#define STATE_BEGINS "# state\n"

void nodes_put_date(struct buffer *out)
{
	buffer_printf(out, "#%" PRId64 "\n", clock_ns(CLOCK_REALTIME));
}

void nodes_format_setup(struct session *session, struct buffer *out)
{
	session_lock(session);
	nodes_put_date(out);
	settings_format(&session->settings, out);
	buffer_puts(out, RULES_BEGIN);
	for (size_t i = 0; i < session->rules.count; i++) {
		format_rule_command(out, &session->rules.list[i]);
		buffer_putc(out, '\n');
	}
	buffer_puts(out, STATE_BEGINS);

	const int64_t left_ns = session->stop_at_ns - session_now(session);

	if (session->state == SESSION_EXITED)
		buffer_puts(out, "exit\n");
	else if (session->state == SESSION_RECORDING && !session->stop_at_ns)
		buffer_puts(out, "start\n");
	else if (session->state == SESSION_RECORDING && left_ns > 0)
		buffer_printf(out, "start for %s\n", exact_duration(left_ns).text);
	else if (session->state != SESSION_READY)
		buffer_puts(out, "stop\n");
	session_unlock(session);
}

int serve_setup(struct request *request)
{
	struct buffer answer = {0};
	const int error =
		session_check(request->session, &request->caller, RIGHT_READ, &request->why);

	if (error)
		return error;
	nodes_format_setup(request->session, &answer);
	return request_send_and_free(request, &answer);
}

/* Leaves out what would change nothing, so that it leaves no event and restarts no rule. */
static void keep_differences(const char *wanted, const char *own, struct buffer *out)
{
	const char *rules = strstr(wanted, RULES_BEGIN), *own_rules = strstr(own, RULES_BEGIN);
	const char *state = rules ? strstr(rules, STATE_BEGINS) : NULL;
	const size_t own_size = (size_t)(strstr(own_rules, STATE_BEGINS) - own_rules);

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

/* A script's later mpirun brings the setup of its `launch` again, which may be long out of date. */
static bool is_news(struct nodes *nodes, const char *text)
{
	const int64_t date = *text == '#' ? strtoll(text + 1, NULL, 10) : 0;

	pthread_mutex_lock(&nodes->lock);

	const bool is_newer = date > nodes->obeyed_date;

	nodes->obeyed_date = is_newer ? date : nodes->obeyed_date;
	pthread_mutex_unlock(&nodes->lock);
	return is_newer;
}

int serve_node_commands(struct request *request)
{
	struct session *session = request->session;
	const enum obedience obedience = (enum obedience)strtoul(request->arguments[1], NULL, 10);
	const enum session_state state = session_state(session);
	struct buffer own = {0}, text = {0};
	int error = nodes_check_origin(request, RIGHT_CONTROL);

	if (error || (obedience == OBEY_SETUP_IF_READY && state != SESSION_READY) ||
	    (obedience == OBEY_SETUP && state == SESSION_EXITED))
		return error;
	if (!is_news(session->nodes, request->arguments[2]) && obedience != OBEY_COMMANDS)
		return 0;
	if (obedience == OBEY_COMMANDS) {
		buffer_puts(&text, request->arguments[2]);
	} else {
		nodes_format_setup(session, &own);
		keep_differences(request->arguments[2], buffer_text(&own), &text);
	}
	error = control_run_here(session, &request->caller, text.data, text.size, &request->why);
	buffer_free(&own);
	buffer_free(&text);
	return error;
}
