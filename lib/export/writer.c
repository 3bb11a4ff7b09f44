#include "lib/export/writer.h"

int exporting_analysed(struct exporting *exporting, const struct analysed **analysed)
{
	if (!exporting->is_analysed) {
		/* Its progress is a stage's whole, which would make the export's run backwards. */
		struct task *task = &exporting->analysing;

		*task = *exporting->task;
		task->effort_now = 0;
		exporting->is_analysed = true;
		exporting->analysis_error =
			analysed_open(&exporting->analysed, task, &exporting->window);
	}
	*analysed = &exporting->analysed;
	return exporting->analysis_error;
}

void exporting_drop_analysed(struct exporting *exporting)
{
	if (exporting->is_analysed)
		analysed_close(&exporting->analysed);
	exporting->is_analysed = false;
}
