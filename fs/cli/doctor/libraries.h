/* Whether the agent and each runtime can be loaded. */
#pragma once

#include "fs/cli/doctor/health.h"

enum health doctor_check_agent(void);
void doctor_check_runtimes(void);
