#include "fs/daemon/session/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/rules.h"
#include "lib/abi/clock.h"
#include "lib/abi/hash.h"
#include "lib/base/io.h"
#include "lib/text/units.h"

#define SETTINGS_MAX_BYTES (4 * MIB)
#define CHECKSUM_KEY "checksum "

const struct settings default_settings = {.sources = SOURCES_DEFAULT,
					  .ring_bytes = RING_BYTES_DEFAULT};

bool settings_apply(struct settings *settings, const struct command *command)
{
	switch (command->kind) {
	case COMMAND_TRACE:
		settings->sources =
			(settings->sources | command->sources.add) & ~command->sources.remove;
		return true;
	case COMMAND_BUFFER:
		settings->ring_bytes = command->ring_bytes;
		return true;
	case COMMAND_OVERFLOW:
		settings->blocks_when_full = command->blocks_when_full;
		return true;
	case COMMAND_KEEP:
		settings->keep = command->keep;
		return true;
	default:
		return false;
	}
}

void settings_format(const struct settings *settings, struct buffer *out)
{
	format_trace_command(out, settings->sources);
	buffer_printf(out, "\nbuffer %s\noverflow %s\n", exact_size(settings->ring_bytes).text,
		      settings->blocks_when_full ? "block" : "drop");
	format_keep_command(out, settings->keep);
	buffer_putc(out, '\n');
}

int settings_save(struct session *session)
{
	struct rules *rules = &session->rules;
	char *path = session_file(session, SETTINGS_FILE);
	struct buffer text = {0};

	buffer_printf(&text, "version %d\nowner %u\ngroup %u\nmode %#o\nstate %s\n", STORE_VERSION,
		      session->owner, session->group, session->mode,
		      session_state_names[session->state]);
	buffer_printf(&text, "epoch %" PRId64 "\nepoch_monotonic %" PRId64 "\nboot %s\n",
		      session->epoch_ns, session->epoch_monotonic_ns, this_daemon.boot_id);
	buffer_printf(&text, "stop_at %" PRId64 "\napis_seen %u\nlast_rule %u\n",
		      session->stop_at_ns, session->apis_seen, rules->last_number);
	settings_format(&session->settings, &text);
	for (size_t i = 0; i < rules->count; i++) {
		buffer_printf(&text, "rule %u %" PRId64 " %" PRId64 " ", rules->list[i].number,
			      rules->list[i].issued_ns, rules_fired(rules, i));
		format_rule_command(&text, &rules->list[i]);
		buffer_putc(&text, '\n');
	}
	rules->fired_saved = rules_total_fired(rules);
	buffer_printf(&text, CHECKSUM_KEY "%016" PRIx64 "\n", hash_bytes(text.data, text.size, 0));

	const int error = replace_file(AT_FDCWD, path, text.data, text.size);

	if (error)
		session_log(session,
			    "cannot save the settings, so a new daemon would miss them: %s",
			    strerror(-error));
	buffer_free(&text);
	free(path);
	return error;
}

static void load_rule(struct session *session, char *text)
{
	const uint32_t number = (uint32_t)strtoul(text, &text, 10);
	const int64_t issued_ns = strtoll(text, &text, 10), fired = strtoll(text, &text, 10);
	struct command_list list;
	struct failure why;

	if (!commands_parse(text, strlen(text), &list, &why) && list.count == 1) {
		struct fault_rule rule = list.commands[0].rule;

		rule.number = number;
		rule.issued_ns = issued_ns;
		rules_restore(&session->rules, &rule, fired);
	}
	commands_free(&list);
}

/* A line that is not a command either is from a later release, and is passed over. */
static void load_command(struct session *session, const char *line)
{
	struct command_list list;
	struct failure why;

	if (!commands_parse(line, strlen(line), &list, &why) && list.count == 1)
		settings_apply(&session->settings, &list.commands[0]);
	commands_free(&list);
}

static bool has_key(const char *line, const char *key)
{
	return !strncmp(line, key, strlen(key)) && line[strlen(key)] == ' ';
}

static void load_line(struct session *session, char *line)
{
	char *value = line + strcspn(line, " ");

	value += *value == ' ';

	const int64_t number = strtoll(value, NULL, 0);

	if (has_key(line, "owner")) {
		session->owner = (uid_t)number;
	} else if (has_key(line, "group")) {
		session->group = (gid_t)number;
	} else if (has_key(line, "mode")) {
		session->mode = (mode_t)number;
	} else if (has_key(line, "state")) {
		for (enum session_state state = 0; state < SESSION_STATE_COUNT; state++)
			if (!strcmp(value, session_state_names[state]))
				session->state = state;
	} else if (has_key(line, "epoch")) {
		session->epoch_ns = number;
	} else if (has_key(line, "epoch_monotonic")) {
		session->epoch_monotonic_ns = number;
	} else if (has_key(line, "boot")) {
		/* The monotonic clock has started again, so go by the wall clock. */
		session->predates_boot = strcmp(value, this_daemon.boot_id) != 0;
		if (session->predates_boot)
			session->epoch_monotonic_ns =
				monotonic_ns() - (clock_ns(CLOCK_REALTIME) - session->epoch_ns);
	} else if (has_key(line, "stop_at")) {
		session->stop_at_ns = number;
	} else if (has_key(line, "apis_seen")) {
		session->apis_seen = (uint32_t)number;
	} else if (has_key(line, "last_rule")) {
		session->rules.last_number = (uint32_t)number;
	} else if (has_key(line, "rule")) {
		load_rule(session, value);
	} else {
		load_command(session, line);
	}
}

static int load_text(struct session *session, char *text)
{
	char *checksum = strstr(text, "\n" CHECKSUM_KEY), *rest;

	if (!checksum || !has_key(text, "version") ||
	    strtoull(checksum + 1 + strlen(CHECKSUM_KEY), NULL, 16) !=
		    hash_bytes(text, (size_t)(checksum + 1 - text), 0))
		return -EBADMSG;
	if (strtol(text + strlen("version"), NULL, 10) > STORE_VERSION)
		return -EPROTONOSUPPORT;
	*checksum = '\0';
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		load_line(session, line);
	session->rules.fired_saved = rules_total_fired(&session->rules);
	return 0;
}

int settings_load(struct session *session)
{
	char *path = session_file(session, SETTINGS_FILE);
	struct buffer text = {0};
	int error = read_file(AT_FDCWD, path, SETTINGS_MAX_BYTES, &text);

	if (!error)
		error = load_text(session, buffer_text(&text));
	buffer_free(&text);
	free(path);
	return error;
}
