/* EACH(f, x, (a, b)) is f(x, a), f(x, b): it turns a table's row into parameters. */
#pragma once

#define UNPACK(...) __VA_ARGS__
#define EACH(f, x, list) EACH_OF(f, x, UNPACK list)
#define EACH_OF(f, x, ...) \
	EACH_PICK(__VA_ARGS__, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, x, __VA_ARGS__)
#define EACH_PICK(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, count, ...) \
	EACH_##count

#define EACH_1(f, x, a) f(x, a)
#define EACH_2(f, x, a, ...) f(x, a), EACH_1(f, x, __VA_ARGS__)
#define EACH_3(f, x, a, ...) f(x, a), EACH_2(f, x, __VA_ARGS__)
#define EACH_4(f, x, a, ...) f(x, a), EACH_3(f, x, __VA_ARGS__)
#define EACH_5(f, x, a, ...) f(x, a), EACH_4(f, x, __VA_ARGS__)
#define EACH_6(f, x, a, ...) f(x, a), EACH_5(f, x, __VA_ARGS__)
#define EACH_7(f, x, a, ...) f(x, a), EACH_6(f, x, __VA_ARGS__)
#define EACH_8(f, x, a, ...) f(x, a), EACH_7(f, x, __VA_ARGS__)
#define EACH_9(f, x, a, ...) f(x, a), EACH_8(f, x, __VA_ARGS__)
#define EACH_10(f, x, a, ...) f(x, a), EACH_9(f, x, __VA_ARGS__)
#define EACH_11(f, x, a, ...) f(x, a), EACH_10(f, x, __VA_ARGS__)
#define EACH_12(f, x, a, ...) f(x, a), EACH_11(f, x, __VA_ARGS__)
#define EACH_13(f, x, a, ...) f(x, a), EACH_12(f, x, __VA_ARGS__)
#define EACH_14(f, x, a, ...) f(x, a), EACH_13(f, x, __VA_ARGS__)
