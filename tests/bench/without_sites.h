/* Read before each of the agent's sources, it gives an agent that notes no sites, to compare with. */
#pragma once

#include "agent/core/sites/sites.h"

#define agent_sited(name) (name)
