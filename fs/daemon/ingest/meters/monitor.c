#include "fs/daemon/ingest/meters/monitor.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/helper.h"

#define UNWATCHED_NS (10 * NS_PER_S)
#define RETRY_NS (10 * NS_PER_S)
#define ABSENT_RETRY_NS (300 * NS_PER_S)
#define PATIENCE_NS (3 * NS_PER_S)
/* Rounds are counted, and not time, in which the daemon itself may have stood still. */
#define ROUND_NS (900 * NS_PER_MS)
#define SILENT_ROUNDS 5
#define FIRST_SILENT_ROUNDS 30 /* a driver that has to wake its devices is slow at first */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest; innermost */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct sighting latest[LIMIT_DEVICES];
static unsigned rounds_missed[LIMIT_DEVICES];
static int32_t device_count;
static uint64_t last_serial;
static bool is_running, is_absent;
static int64_t looked_ns, retry_ns; /* CLOCK_MONOTONIC */

static void end_texts(struct device_news *news)
{
	news->name[sizeof(news->name) - 1] = news->uuid[sizeof(news->uuid) - 1] = '\0';
	news->throttle[sizeof(news->throttle) - 1] = news->trouble[sizeof(news->trouble) - 1] =
		'\0';
}

static void take(struct device_news *news)
{
	if (news->device_count > LIMIT_DEVICES || news->number < 0 ||
	    news->number >= (news->device_count ?: 1))
		return;
	end_texts(news);
	device_count = news->device_count;
	is_absent = !device_count;
	latest[news->number] = (struct sighting){*news, .serial = ++last_serial};
	rounds_missed[news->number] = 0;
	pthread_cond_broadcast(&changed);
}

/* What never changes about the device stays. */
static void blank(int32_t number, const char *reason)
{
	struct device_news *news = &latest[number].news;

	memset(news->figures, 0, sizeof(news->figures));
	*news->throttle = '\0';
	news->number = number;
	news->device_count = device_count;
	snprintf(news->trouble, sizeof(news->trouble), "%s", reason);
	latest[number].serial = ++last_serial;
	pthread_cond_broadcast(&changed);
}

static void end_round(void)
{
	for (int32_t i = 0; i < (device_count ?: 1); i++)
		if (++rounds_missed[i] ==
		    (latest[i].serial ? SILENT_ROUNDS : FIRST_SILENT_ROUNDS)) {
			blank(i, "the driver does not answer");
			latest[i].is_silent = device_count;
		}
}

/* With the lock, which it opens while it waits. False if the helper has ended by itself. */
static bool listen_while_watched(int socket)
{
	for (int64_t round_ns = monotonic_ns(); monotonic_ns() - looked_ns < UNWATCHED_NS;) {
		struct pollfd helper = {.fd = socket, .events = POLLIN};
		struct device_news news;
		ssize_t size;

		pthread_mutex_unlock(&lock);
		poll(&helper, 1, (int)(ROUND_NS * 5 / 4 / NS_PER_MS));
		pthread_mutex_lock(&lock);
		while ((size = recv(socket, &news, sizeof(news), MSG_DONTWAIT)) == sizeof(news))
			take(&news);
		if (size >= 0 || helper.revents & (POLLHUP | POLLERR))
			return false;
		if (monotonic_ns() - round_ns >= ROUND_NS) {
			round_ns = monotonic_ns();
			end_round();
		}
	}
	return true;
}

static void *run(void *unused)
{
	static const struct caller nobody;
	struct failure why = {"gputrace-devices has ended"};
	struct helper helper;

	pthread_setname_np(pthread_self(), "devices");

	const bool has_started = !helper_start(&helper, DEVICES_PATH, HEALTH_MODE, &nobody, &why);

	pthread_mutex_lock(&lock);
	is_absent = false;
	memset(rounds_missed, 0, sizeof(rounds_missed));
	if (has_started && listen_while_watched(helper.socket)) {
		memset(latest, 0, sizeof(latest));
		device_count = 0;
	} else {
		for (int32_t i = 0; !is_absent && i < (device_count ?: 1); i++)
			blank(i, why.text);
		is_absent = !device_count;
		retry_ns = monotonic_ns() + (is_absent ? ABSENT_RETRY_NS : RETRY_NS);
	}
	is_running = false;
	pthread_mutex_unlock(&lock);
	if (has_started)
		helper_end(&helper, true);
	return unused;
}

static void keep_running(void)
{
	looked_ns = monotonic_ns();
	if (!is_running && looked_ns >= retry_ns)
		is_running = !daemon_spawn(run, NULL);
}

size_t monitor_look(struct sighting sightings[static LIMIT_DEVICES])
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	keep_running();
	for (int32_t i = 0; i < (device_count ?: 1); i++)
		if (latest[i].serial)
			sightings[count++] = latest[i];
	pthread_mutex_unlock(&lock);
	return count;
}

bool monitor_may_have_devices(void)
{
	pthread_mutex_lock(&lock);
	const bool may = !is_absent;

	pthread_mutex_unlock(&lock);
	return may;
}

void monitor_await(void)
{
	const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + PATIENCE_NS);

	pthread_mutex_lock(&lock);
	keep_running();
	for (int32_t i = 0; is_running && i < (device_count ?: 1);)
		if (latest[i].serial)
			i++;
		else if (pthread_cond_timedwait(&changed, &lock, &until))
			break;
	pthread_mutex_unlock(&lock);
}
