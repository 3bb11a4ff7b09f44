/* What a session is and how it is set, as a small text file in its folder. With the lock. */
#pragma once

#include "fs/daemon/session/session.h"

#define SETTINGS_FILE "settings"

extern const struct settings default_settings;

/* Applies a `trace`, `buffer`, `overflow` or `keep`. False for any other command. */
bool settings_apply(struct settings *settings, const struct command *command);

/* The commands that give these settings. */
void settings_format(const struct settings *settings, struct buffer *out);

/* Returns 0, or -errno having logged it. */
int settings_save(struct session *session);

/* Returns 0, -EBADMSG with nothing changed, -EPROTONOSUPPORT for a newer version, or -errno. */
int settings_load(struct session *session);
