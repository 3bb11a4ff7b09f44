/* What general code asks about runtimes. */
#include "lib/base/runtime.h"
#include "lib/totals/summary.h"
#include "tests/unit/unit.h"

#define NAME(text) (&(struct name){text, sizeof(text) - 1, 0})

TEST(a_call_has_a_role_by_its_whole_name_in_either_form)
{
	assert_true(call_has_role(NAME("MPI_Sendrecv_replace_c"), CALL_EXCHANGES));
	assert_true(call_has_role(NAME("MPI_Init_thread"), CALL_OPENS_WORLD));
	assert_false(call_has_role(NAME("MPI_Send"), CALL_EXCHANGES));
	assert_false(call_has_role(NAME("MPI_Alltoallv"), CALL_SHARES_ALL_DATA));
	assert_false(call_has_role(NAME(""), CALL_CLOSES_WORLD));
	assert_true(kernel_communicates(NAME("ncclDevKernel_Generic")));
	assert_false(kernel_communicates(NAME("mpi_pack")));
}

TEST(totals_of_a_later_releases_api_still_count)
{
	struct summary *later = summary_new(), *ours = summary_new();
	struct buffer stored = {0};

	summary_row(later, (struct row_key){&name_empty, .api = API_COUNT, .table = TABLE_CALLS})
		->count = 7;
	summary_encode(later, PARTS_ALL, &stored);
	assert_int_equal(summary_merge(ours, stored.data, stored.size, PARTS_ALL, 0), 0);
	assert_int_equal(
		summary_row(ours, (struct row_key){&name_empty, .table = TABLE_CALLS})->count, 7);
	buffer_free(&stored);
	summary_free(later);
	summary_free(ours);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_has_a_role_by_its_whole_name_in_either_form),
		cmocka_unit_test(totals_of_a_later_releases_api_still_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
