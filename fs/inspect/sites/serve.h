/* `gputrace-inspect sites`: answers the daemon's questions, as lib/client/sites.h has them. */
#pragma once

int serve_sites(void);
