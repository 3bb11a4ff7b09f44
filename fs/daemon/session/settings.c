#include "fs/daemon/session/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/rules.h"
#include "lib/abi/clock.h"
#include "lib/abi/hash.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/block.h"
#include "lib/text/units.h"

#define SETTINGS_MAX_BYTES (4 * MIB)
#define CHECKSUM_KEY "checksum "

const char *const session_state_names[SESSION_STATE_COUNT] = {"ready", "recording", "stopped",
							      "exited"};

struct settings {
	struct setting_values values;
	uint32_t last_rule;   /* the number that was last given to one */
	uint64_t fired_saved; /* the sum of the rules' firings that the file holds */
	char *path;
	char *removed_path; /* the file's name once the session is removed */
	struct epoch *epoch;
	struct access *access;
	struct rules *rules;
	struct log *log;
};

struct settings *settings_new(struct session *session)
{
	struct settings *settings = must_calloc(1, sizeof(*settings));

	*settings = (struct settings){
		.values = {.sources = SOURCES_DEFAULT, .ring_bytes = RING_BYTES_DEFAULT},
		.path = must_format("%s/settings", session->path),
		.removed_path = must_format("%s/removed", session->path),
		.epoch = &session->epoch,
		.access = session->access,
		.rules = session->rules,
		.log = session->log,
	};
	return settings;
}

void settings_free(struct settings *settings)
{
	free(settings->path);
	free(settings->removed_path);
	free(settings);
}

const struct setting_values *settings_values(const struct settings *settings)
{
	return &settings->values;
}

void settings_apply(struct settings *settings, const struct command *command)
{
	struct setting_values *values = &settings->values;
	struct fault_rule rule;

	switch (command->kind) {
	case COMMAND_TRACE:
		values->sources =
			(values->sources | command->sources.add) & ~command->sources.remove;
		break;
	case COMMAND_BUFFER:
		values->ring_bytes = command->ring_bytes;
		break;
	case COMMAND_OVERFLOW:
		values->blocks_when_full = command->blocks_when_full;
		break;
	case COMMAND_KEEP:
		values->keep = command->keep;
		break;
	case COMMAND_SAMPLE:
		values->sampling = (struct sampling){.is_set = true,
						     .rate = command->sample.rate,
						     .ranks = command->sample.ranks};
		if (command->sample.duration_ns)
			values->sampling.until_ns =
				ts_now(settings->epoch) + command->sample.duration_ns;
		break;
	case COMMAND_COUNT:
		values->counting = command->count;
		values->count_commands++;
		break;
	case COMMAND_STEP:
		snprintf(values->step, sizeof(values->step), "%s", command->step);
		break;
	case COMMAND_DELAY:
	case COMMAND_FAIL:
		rule = command->rule;
		rule.number = ++settings->last_rule;
		rule.issued_ns = clock_ns(CLOCK_REALTIME);
		rules_add(settings->rules, &rule, 0);
		break;
	case COMMAND_HEAL:
		rules_clear(settings->rules);
		break;
	default:
		break;
	}
}

void settings_set_state(struct settings *settings, enum session_state state, int64_t stop_at_ns)
{
	settings->values.state = state;
	settings->values.stop_at_ns = stop_at_ns;
}

void settings_pause_sampling(struct settings *settings, bool is_paused)
{
	struct sampling *sampling = &settings->values.sampling;

	if (!sampling->rate || sampling->is_paused == is_paused)
		return;
	sampling->is_paused = is_paused;
	settings_save(settings);
}

/* Nothing until it is used, since an earlier release on another node would refuse the line. */
void settings_format_sampling(const struct settings *settings, struct buffer *out)
{
	const struct sampling *sampling = &settings->values.sampling;
	const int64_t now = ts_now(settings->epoch);
	struct sample_request left = {0};

	if (!sampling->is_set)
		return;
	if (sampling_is_on(sampling, now) && settings->values.state != SESSION_EXITED)
		left = (struct sample_request){sampling->rate, 0, sampling->ranks};
	if (left.rate && sampling->until_ns)
		left.duration_ns = ((sampling->until_ns - now - 1) / NS_PER_MS + 1) * NS_PER_MS;
	format_sample_command(out, &left);
	buffer_putc(out, '\n');
}

void settings_format(const struct settings *settings, struct buffer *out)
{
	format_trace_command(out, settings->values.sources);
	buffer_printf(out, "\nbuffer %s\noverflow %s\n",
		      exact_size(settings->values.ring_bytes).text,
		      settings->values.blocks_when_full ? "block" : "drop");
	format_keep_command(out, settings->values.keep);
	buffer_putc(out, '\n');
	settings_format_sampling(settings, out);
	if (settings->values.count_commands) {
		format_count_command(out, &settings->values.counting);
		buffer_putc(out, '\n');
	}
	if (*settings->values.step)
		buffer_printf(out, "step %s\n", settings->values.step);
}

static uint64_t total_fired(const struct rules *rules)
{
	uint64_t total = 0;

	for (size_t i = 0; i < rules_count(rules); i++)
		total += (uint64_t)rules_fired(rules, i);
	return total;
}

int settings_save(struct settings *settings)
{
	const struct setting_values *values = &settings->values;
	const struct permissions permissions = access_get(settings->access);
	SCOPED_BUFFER text = {0};

	buffer_printf(&text, "version %d\nowner %u\ngroup %u\nmode %#o\nstate %s\n", STORE_VERSION,
		      permissions.owner, permissions.group, permissions.mode,
		      session_state_names[values->state]);
	buffer_printf(&text, "epoch %" PRId64 "\nepoch_monotonic %" PRId64 "\nboot %s\n",
		      settings->epoch->wall_ns, settings->epoch->monotonic_ns, this_daemon.boot_id);
	buffer_printf(&text, "stop_at %" PRId64 "\napis_seen %u\nlast_rule %u\n",
		      values->stop_at_ns, values->apis_seen, settings->last_rule);
	settings_format(settings, &text);
	if (values->sampling.rate)
		buffer_printf(&text, "sample_until %" PRId64 "\nsample_paused %d\n",
			      values->sampling.until_ns, values->sampling.is_paused);
	/* Summed first, so that a firing from here on is news for the next save. */
	settings->fired_saved = total_fired(settings->rules);
	for (size_t i = 0; i < rules_count(settings->rules); i++) {
		const struct fault_rule *rule = rules_at(settings->rules, i);

		buffer_printf(&text, "rule %u %" PRId64 " %" PRId64 " ", rule->number,
			      rule->issued_ns, rules_fired(settings->rules, i));
		format_rule_command(&text, rule);
		buffer_putc(&text, '\n');
	}
	buffer_printf(&text, CHECKSUM_KEY "%016" PRIx64 "\n", hash_bytes(text.data, text.size, 0));

	const int error = replace_vital_file(settings->path, text.data, text.size);

	if (error)
		log_line(settings->log,
			 "cannot save the settings, so a new daemon would miss them: %s",
			 strerror(-error));
	return error;
}

void settings_save_apis(struct settings *settings, uint32_t apis_seen)
{
	if (!(apis_seen & ~settings->values.apis_seen))
		return;
	settings->values.apis_seen |= apis_seen;
	settings_save(settings);
}

void settings_save_firings(struct settings *settings)
{
	if (total_fired(settings->rules) != settings->fired_saved)
		settings_save(settings);
}

int settings_permit(struct settings *settings, const struct caller *caller, mode_t mode,
		    gid_t group)
{
	struct permissions permissions = access_get(settings->access);
	const bool sets_group = group != (gid_t)-1;
	struct failure why;

	if (access_check(settings->access, caller, RIGHT_OWN, &why) ||
	    (sets_group && caller->uid != 0 && !caller_in_group(caller, group)))
		return -EPERM;
	if (mode != (mode_t)-1)
		permissions.mode = mode & ACCESSPERMS;
	if (sets_group)
		permissions.group = group;
	access_set(settings->access, permissions);
	log_line(settings->log, "uid %u set mode %o and group %u", caller->uid, permissions.mode,
		 permissions.group);
	return settings_save(settings);
}

/* A rename needs no space, so a session can be removed from a full disk. */
int settings_mark_removed(struct settings *settings, struct failure *why)
{
	if (rename(settings->path, settings->removed_path) && errno != ENOENT)
		return FAIL(why, errno, "cannot remove %s: %s", settings->path, strerror(errno));
	settings->values.is_removed = true;
	return 0;
}

static void load_rule(struct settings *settings, char *text)
{
	const uint32_t number = (uint32_t)strtoul(text, &text, 10);
	const int64_t issued_ns = strtoll(text, &text, 10), fired = strtoll(text, &text, 10);
	struct command_list list;
	struct failure why;

	if (!commands_parse(text, strlen(text), &list, &why) && list.count == 1) {
		struct fault_rule rule = list.commands[0].rule;

		rule.number = number;
		rule.issued_ns = issued_ns;
		rules_add(settings->rules, &rule, fired);
	}
	commands_free(&list);
}

/* A line that is neither a known key nor a command is from a later release, and is ignored. */
static void load_command(struct settings *settings, const char *line)
{
	struct command_list list;
	struct failure why;

	if (!commands_parse(line, strlen(line), &list, &why) && list.count == 1)
		settings_apply(settings, &list.commands[0]);
	commands_free(&list);
}

static bool has_key(const char *line, const char *key)
{
	return !strncmp(line, key, strlen(key)) && line[strlen(key)] == ' ';
}

static void load_line(struct settings *settings, char *line)
{
	struct permissions permissions = access_get(settings->access);
	struct epoch *epoch = settings->epoch;
	char *value = line + strcspn(line, " ");

	value += *value == ' ';

	const int64_t number = strtoll(value, NULL, 0);

	if (has_key(line, "owner")) {
		permissions.owner = (uid_t)number;
	} else if (has_key(line, "group")) {
		permissions.group = (gid_t)number;
	} else if (has_key(line, "mode")) {
		permissions.mode = (mode_t)number;
	} else if (has_key(line, "state")) {
		for (enum session_state state = 0; state < SESSION_STATE_COUNT; state++)
			if (!strcmp(value, session_state_names[state]))
				settings->values.state = state;
	} else if (has_key(line, "epoch")) {
		epoch->wall_ns = number;
	} else if (has_key(line, "epoch_monotonic")) {
		epoch->monotonic_ns = number;
	} else if (has_key(line, "boot")) {
		/* The monotonic clock has started again, so go by the wall clock. */
		epoch->predates_boot = strcmp(value, this_daemon.boot_id) != 0;
		if (epoch->predates_boot)
			epoch->monotonic_ns =
				monotonic_ns() - (clock_ns(CLOCK_REALTIME) - epoch->wall_ns);
	} else if (has_key(line, "stop_at")) {
		settings->values.stop_at_ns = number;
	} else if (has_key(line, "sample_until")) {
		settings->values.sampling.until_ns = number;
	} else if (has_key(line, "sample_paused")) {
		settings->values.sampling.is_paused = number;
	} else if (has_key(line, "apis_seen")) {
		settings->values.apis_seen = (uint32_t)number;
	} else if (has_key(line, "last_rule")) {
		settings->last_rule = (uint32_t)number;
	} else if (has_key(line, "rule")) {
		load_rule(settings, value);
	} else {
		load_command(settings, line);
	}
	access_set(settings->access, permissions);
}

static int load_text(struct settings *settings, char *text)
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
		load_line(settings, line);
	settings->fired_saved = total_fired(settings->rules);
	return 0;
}

int settings_load(struct settings *settings)
{
	SCOPED_BUFFER text = {0};

	settings->values.is_removed = !access(settings->removed_path, F_OK);
	if (settings->values.is_removed)
		return -ENOENT;

	const int error = read_file(AT_FDCWD, settings->path, SETTINGS_MAX_BYTES, &text)
				  ?: load_text(settings, buffer_text(&text));

	if (!error || error == -EPROTONOSUPPORT)
		return error;
	settings->values.state = SESSION_EXITED;
	log_line(settings->log,
		 "the settings cannot be read (%s), so the session is exited, belongs to "
		 "the daemon's user and has lost its epoch; its events are kept",
		 error == -EBADMSG ? "they are damaged" : strerror(-error));
	return 0;
}
