/*
 * Keeps an inspector sampling each user's processes while the settings ask for that, and records
 * what they report. Its thread runs only meanwhile.
 */
#pragma once

#include "fs/daemon/session/session.h"

/* These are called without the session's lock. */
struct sampler *sampler_new(struct session *session);
void sampler_free(struct sampler *sampler);

/* Returns once the samples so far are in the store, or after a few seconds. */
void sampler_sync(struct sampler *sampler);

/* The rest are called with it. */

/* After a change of the settings or of the processes. */
void sampler_wake(struct sampler *sampler);

/* That, and waits with the lock open until the inspectors follow and have reported all so far. */
void sampler_await(struct sampler *sampler);

/* With the lock, once no process runs. Forgets those that did; false if it is still at work. */
bool sampler_rest(struct sampler *sampler);
