/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's signature for a test, whose state these tests do without. */
#define TEST(name) static void name(__attribute__((unused)) void **state)
