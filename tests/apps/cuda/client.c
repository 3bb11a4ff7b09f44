/* A profiler of the program's own, linked to the real CUPTI. It prints what CUPTI answers. */
#include <cupti.h>
#include <stdio.h>

#include "tests/apps/probes/file_of.h"

int main(void)
{
	CUpti_SubscriberHandle subscriber;

	fprintf(stderr, "it calls %s\n", file_of(cuptiSubscribe));
	printf("%d", cuptiSubscribe(&subscriber, NULL, NULL));
	printf(" %d", cuptiActivityRegisterTimestampCallback(NULL));
	printf(" %d\n", cuptiActivityRegisterCallbacks(NULL, NULL));
	return 0;
}
