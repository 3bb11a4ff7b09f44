#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/text/demangle.h"
#include "tests/unit/unit.h"

static void assert_reads(const char *mangled, const char *expected)
{
	char *text = demangle(mangled);

	assert_non_null(text);
	assert_string_equal(text, expected);
	free(text);
}

static void repeat(struct buffer *out, const char *text, size_t count)
{
	while (count--)
		buffer_puts(out, text);
}

/* Each level is a pair of the level before, so the text doubles with each. */
static void put_doublings(struct buffer *out, int levels)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

	repeat(out, "S_I", (size_t)levels);
	buffer_puts(out, "iiE");
	for (int i = 0; i < levels - 1; i++)
		buffer_printf(out, "S%c%c_E", digits[i / 36], digits[i % 36]);
}

TEST(kernels_read_as_they_were_written)
{
	assert_reads("_Z5saxpyifPfS_", "saxpy(int, float, float*, float*)");
	assert_reads("_ZN2at6reduceILi512EfEEvPT0_", "void at::reduce<512, float>(float*)");
}

TEST(other_names_are_left_alone)
{
	assert_null(demangle(""));
	assert_null(demangle("i"));
	assert_null(demangle("stencil"));
	assert_null(demangle("_Z"));
	assert_null(demangle("_Z99short"));
}

TEST(a_long_name_is_whole)
{
	struct buffer mangled = {0}, expected = {0};

	buffer_puts(&mangled, "_Z1kI");
	buffer_puts(&expected, "void k<");
	for (int i = 0; i < 700; i++) {
		buffer_printf(&mangled, "28a_rather_long_type_name_%04d", i);
		buffer_printf(&expected, "%sa_rather_long_type_name_%04d", i ? ", " : "", i);
	}
	buffer_puts(&mangled, "Evv");
	buffer_puts(&expected, ">()");
	assert_true(mangled.size > 20 * KIB);
	assert_reads(buffer_text(&mangled), buffer_text(&expected));
	buffer_free(&mangled);
	buffer_free(&expected);
}

static void assert_refused(struct buffer *name)
{
	assert_null(demangle(buffer_text(name)));
	buffer_free(name);
	assert_reads("_Z1fv", "f()");
}

TEST(a_name_that_explodes_is_refused)
{
	struct buffer name = {0};

	buffer_puts(&name, "_Z1f1p");
	put_doublings(&name, 2);
	assert_reads(buffer_text(&name), "f(p, p<p<int, int>, p<int, int> >)");
	name.size = strlen("_Z1f1p");
	put_doublings(&name, 60);
	assert_refused(&name);
}

/* libiberty searches the whole of a pack expansion before it prints any of it. */
TEST(a_name_that_takes_for_ever_is_refused)
{
	struct buffer name = {0};

	buffer_puts(&name, "_Z1f1pDp");
	put_doublings(&name, 60);
	assert_refused(&name);
}

TEST(a_name_that_overflows_the_stack_is_refused)
{
	struct buffer name = {0};

	buffer_puts(&name, "_Z1fIiEv");
	for (int i = 0; i < 20; i++) { /* it makes an array of templates times references */
		buffer_puts(&name, "1bI");
		repeat(&name, "1aIiERT_", 300);
		buffer_puts(&name, "E");
	}
	assert_refused(&name);
	buffer_puts(&name, "_Z1f");
	repeat(&name, "P", 60000);
	buffer_puts(&name, "i");
	assert_refused(&name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_read_as_they_were_written),
		cmocka_unit_test(other_names_are_left_alone),
		cmocka_unit_test(a_long_name_is_whole),
		cmocka_unit_test(a_name_that_explodes_is_refused),
		cmocka_unit_test(a_name_that_takes_for_ever_is_refused),
		cmocka_unit_test(a_name_that_overflows_the_stack_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
