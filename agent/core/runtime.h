/* Besides agent.h, what a runtime's folder needs in order to take part in the agent's life. */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/base/environment.h"
#include "agent/core/base/identity.h"
#include "agent/core/base/spawn.h"
#include "agent/core/session/join.h"
#include "agent/core/session/worker.h"
