/* The first rows of `devices` and of `counters`, where those have anything to say. */
#pragma once

#include "fs/top/pen.h"
#include "fs/top/watch.h"

void draw_hardware(struct pen *pen, const struct watch *watch);
