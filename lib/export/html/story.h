/* The parts of the report that are sentences. They need no script to be read. */
#pragma once

#include "lib/export/html/sheet.h"

/* What ran, where and when, and whether events are missing. */
void put_heading(struct sheet *sheet);

/* `why` and `efficiency`. Returns 0 or -errno. */
int put_why(struct sheet *sheet);

void put_alerts(struct sheet *sheet);

/* Whether the job is stuck, or ended stuck or by a death. A hang that cleared is not. */
bool is_in_trouble(const struct sheet *sheet);

/* For such a job, a line that leads to the hang, since `why` knows only what had been finished. */
void put_trouble_notice(struct sheet *sheet);

/* The hang that stands, or else the postmortem, if there is either. */
void put_hang(struct sheet *sheet);
