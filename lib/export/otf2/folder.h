/* What others need to know of the OTF2 export. This alone does not need the library. */
#pragma once

#include <stdbool.h>

/* The archive's name, which its files and its inner folder have. */
#define OTF2_NAME "traces"
#define OTF2_CREATOR "gputrace "

/* Whether a folder holds nothing but an export of ours, or nothing at all. */
bool otf2_is_export(const char *folder);
