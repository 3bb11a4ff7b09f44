#include "fs/devices/vendor.h"

#include <stdio.h>
#include <string.h>

void add_throttle_reason(struct device_news *news, const char *reason)
{
	const size_t used = strcmp(news->throttle, NOT_THROTTLED) ? strlen(news->throttle) : 0;

	if (!strstr(news->throttle, reason))
		snprintf(news->throttle + used, sizeof(news->throttle) - used, "%s%s",
			 used ? "," : "", reason);
}
