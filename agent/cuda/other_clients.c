/*
 * CUPTI serves one client. If the program brings its own, as torch.profiler is, that one must
 * work as it does without us, so the calls with which a client begins make us leave first.
 */
#include "agent/cuda/entry.h"
#include "agent/cuda/library.h"
#include "agent/hook/symbols.h"

#define GIVE_WAY_AND_CALL(function, ...)                                 \
	__extension__({                                                  \
		__typeof__(function) *real = agent_find_real(#function); \
		if (real)                                                \
			cuda_give_way();                                 \
		real ? real(__VA_ARGS__) : CUPTI_ERROR_NOT_INITIALIZED;  \
	})

AGENT_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber,
					CUpti_CallbackFunc callback, void *userdata)
{
	return GIVE_WAY_AND_CALL(cuptiSubscribe, subscriber, callback, userdata);
}

AGENT_EXPORT CUptiResult
cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
			       CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	return GIVE_WAY_AND_CALL(cuptiActivityRegisterCallbacks, funcBufferRequested,
				 funcBufferCompleted);
}

AGENT_EXPORT CUptiResult
cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
	return GIVE_WAY_AND_CALL(cuptiActivityRegisterTimestampCallback, funcTimestamp);
}
