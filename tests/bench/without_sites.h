/* Included before each source, it gives an agent that notes no sites, to compare with. */
#pragma once

#include "agent/core/sites/sites.h"

#define agent_sited(name) (name)
#define agent_sited_if_known(name) (name)
