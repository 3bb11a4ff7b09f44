#include "fs/daemon/session/alerts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "fs/daemon/session/log.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/sealed.h"

#define ALERTS_MAGIC "GTAL"
#define ALERTS_BYTES (32 * MIB)

struct alerts {
	char *path;
	const struct epoch *epoch;
	struct log *log;
	pthread_mutex_t lock; /* guards the rest, and the file; only the log's is taken under it */
	struct ledger ledger;
	bool is_unsaved, has_met_damage;
};

struct alerts *alerts_open(const struct session *session)
{
	struct alerts *alerts = must_calloc(1, sizeof(*alerts));
	SCOPED_BUFFER sealed = {0}, raw = {0};

	alerts->path = must_format("%s/alerts", session->path);
	alerts->epoch = &session->epoch;
	alerts->log = session->log;
	pthread_mutex_init(&alerts->lock, NULL);

	const int result =
		read_file(AT_FDCWD, alerts->path, ALERTS_BYTES, &sealed)
			?: sealed_unpack(ALERTS_MAGIC, sealed.data, sealed.size, ALERTS_BYTES, &raw)
				   ?: ledger_merge(&alerts->ledger, &raw, ROWS_ALL, 0);

	if (result < 0 && result != -ENOENT)
		log_line(alerts->log, "its earlier alerts cannot be read: %s", strerror(-result));
	return alerts;
}

static void save(struct alerts *alerts)
{
	SCOPED_BUFFER sealed = {0}, raw = {0};

	ledger_encode(&alerts->ledger, ROWS_ALL, &raw);
	sealed_pack(ALERTS_MAGIC, &raw, &sealed);

	const int error = replace_vital_file(alerts->path, sealed.data, sealed.size);

	if (error && !alerts->is_unsaved)
		log_line(alerts->log, "the latest alerts are only in memory so far: %s",
			 strerror(-error));
	alerts->is_unsaved = error != 0;
}

void alerts_close(struct alerts *alerts)
{
	if (alerts->is_unsaved)
		save(alerts);
	ledger_free(&alerts->ledger);
	pthread_mutex_destroy(&alerts->lock);
	free(alerts->path);
	free(alerts);
}

const struct ledger *alerts_lock(struct alerts *alerts)
{
	pthread_mutex_lock(&alerts->lock);
	return &alerts->ledger;
}

void alerts_unlock(struct alerts *alerts)
{
	pthread_mutex_unlock(&alerts->lock);
}

bool alerts_raise(struct alerts *alerts, const struct alert *alert)
{
	struct ledger *ledger = &alerts->ledger;

	alerts_lock(alerts);

	const bool is_new = ledger_add(ledger, alert, ts_now(alerts->epoch) - alert->age_ns);

	/* A flood of rows that are not shown must not keep the disk busy. */
	if (is_new && (alert->postmortem || !ledger->rows[ledger->count - 1].is_hidden))
		save(alerts);
	alerts_unlock(alerts);
	return is_new;
}

static void raise_in(void *alerts, const struct alert *alert)
{
	alerts_raise(alerts, alert);
}

struct alert_sink alerts_sink(struct alerts *alerts)
{
	return (struct alert_sink){raise_in, alerts};
}

bool alerts_have(struct alerts *alerts, enum alert_kind kind, uint64_t key)
{
	const bool has_it = ledger_find(alerts_lock(alerts), kind, key) != NULL;

	alerts_unlock(alerts);
	return has_it;
}

uint64_t alerts_standing(struct alerts *alerts, enum alert_kind kind, uint64_t job)
{
	const struct ledger_row *row = ledger_standing(alerts_lock(alerts), kind, job);
	const uint64_t key = row ? row->key : 0;

	alerts_unlock(alerts);
	return key;
}

void alerts_encode(struct alerts *alerts, enum ledger_rows which, struct buffer *out)
{
	ledger_encode(alerts_lock(alerts), which, out);
	alerts_unlock(alerts);
}

void alerts_merge(struct alerts *alerts, const struct buffer *encoded, enum ledger_rows which,
		  int64_t shift_ns)
{
	const size_t before = alerts_lock(alerts)->count;
	const int result = ledger_merge(&alerts->ledger, encoded, which, shift_ns);

	if (result < 0 && !alerts->has_met_damage)
		log_line(alerts->log, "another node's alerts are damaged, and some are left out");
	alerts->has_met_damage |= result < 0;
	if (alerts->ledger.count != before)
		save(alerts);
	alerts_unlock(alerts);
}
