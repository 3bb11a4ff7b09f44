/* Catching up with a PyTorch job after an attach. */
#pragma once

#include "agent/core/agent.h"

/*
 * Publishes how far the process has come in each gloo group. Gives the latest collective that is
 * under way, or a target without a name. It gives up after a moment, as Python's lock may be held.
 */
struct wait_target torch_attach_late(void);
