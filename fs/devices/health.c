/* Each device has a thread, so that one which hangs does not keep the others from being read. */
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/devices/modes.h"
#include "fs/devices/vendor.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

struct watch {
	const struct vendor *vendor;
	unsigned index; /* among the vendor's */
	struct device_news identity;
};

static bool tell(const struct device_news *news)
{
	return send(STDIN_FILENO, news, sizeof(*news), MSG_NOSIGNAL) > 0;
}

static void *watch_device(void *argument)
{
	struct watch *watch = argument;
	void *device = watch->vendor->open(watch->index, &watch->identity);

	for (;;) {
		struct device_news news = watch->identity;

		watch->vendor->read(device, &news);
		if (!tell(&news))
			return NULL;

		/* All at the same moment, so that the daemon wakes once. */
		const struct timespec next = {.tv_sec = monotonic_ns() / NS_PER_S + 1};

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}

int serve_health(void)
{
	static const struct vendor *const vendors[] = {&nvidia, &amd};
	static struct watch watches[LIMIT_DEVICES];
	struct failure why[COUNT_OF(vendors)];
	int32_t count = 0;
	char byte;

	for (size_t i = 0; i < COUNT_OF(vendors); i++)
		for (unsigned index = 0, found = vendors[i]->find(&why[i]);
		     index < found && count < LIMIT_DEVICES; index++, count++)
			watches[count] = (struct watch){vendors[i], index, {.number = count}};
	if (!count) {
		struct device_news none = {0};

		snprintf(none.trouble, sizeof(none.trouble), "%.300s; %.200s", why[0].text,
			 why[1].text);
		return !tell(&none);
	}
	for (int32_t i = 0; i < count; i++) {
		pthread_t thread;

		watches[i].identity.device_count = count;
		if (pthread_create(&thread, NULL, watch_device, &watches[i]))
			return 1;
	}
	return recv(STDIN_FILENO, &byte, sizeof(byte), 0) < 0;
}
