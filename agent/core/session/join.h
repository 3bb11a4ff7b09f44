/* Joining a session. */
#pragma once

/* Joins the session that the environment names, unless that has been tried. With state_lock. */
void join_once(void);

/*
 * For attach: joins `session` through the daemon at `socket_path`, whatever the environment says.
 * Returns 0, -EALREADY if the process is traced, or the -errno of what failed.
 */
int agent_join_attached(const char *socket_path, const char *session);
