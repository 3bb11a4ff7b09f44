/* Gathering what an export tells of a session beside its events. */
#pragma once

#include "fs/daemon/session/session.h"

session_brief_fn brief_export;
