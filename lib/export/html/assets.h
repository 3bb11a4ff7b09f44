/* The files of web/, which are built in, so that a daemon needs none installed beside it. */
#pragma once

extern const char report_style[], report_script[];
