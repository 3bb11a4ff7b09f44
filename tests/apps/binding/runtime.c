/* The least that can be a runtime: the function that FUNCTION names, which returns ANSWER. */
int FUNCTION(void);

int FUNCTION(void)
{
	return ANSWER;
}
