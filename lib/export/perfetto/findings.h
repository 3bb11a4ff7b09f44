/* What gputrace has found, as tracks above the ranks': the steps, the critical path, the alerts. */
#pragma once

#include "lib/export/perfetto/tracks.h"

/* Its names get the iids after the timeline's, so that must gain no more. Returns 0 or -errno. */
int findings_write(struct exporting *exporting, struct tracks *tracks, struct output *output);
