/* What is known of PyTorch without its headers. A mangled name pins arguments, but no layout. */
#pragma once

#include "agent/hook/hook.h"

/* The releases whose structs have been checked: 2.4 to 2.16. */
#define OLDEST_MINOR 4
#define NEWEST_MINOR 16

struct vector {
	void **begin, **end, **capacity;
};

/* Where `this` is among a prelude's arguments, if the method returns an object. */
#ifdef __x86_64__
#define AFTER_RESULT 1
#else
#define AFTER_RESULT 0
#endif

/* As HOOK_FUNCTION, for a name that is built from strings. */
#define HOOK_MANGLED(table, mangled, function) HOOK_COUNTED(table, mangled, function, __COUNTER__)
#define HOOK_COUNTED(...) HOOK_NUMBERED(__VA_ARGS__)
#define HOOK_NUMBERED(its_table, mangled, its_function, number) \
	static struct hook row_##number HOOK_ROWS = {           \
		.table = (its_table), .name = (mangled), .function = (void *)(its_function)}

#define GLOO "_ZN4c10d16ProcessGroupGloo"
#define TENSORS "RSt6vectorIN2at6TensorESaIS3_EE"
#define TIMEOUT "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
/* Wheels before 2.7 have the older of libstdc++'s two strings. Both begin with their text's
 * address.
 */
#define STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define OLD_STRING "Ss"

/* Without these a part is not followed. */
#define GLOO_NEXT_TAG GLOO "7nextTagEv"
#define GLOO_ENQUEUE                                                               \
	GLOO "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_6detail34intrusive" \
	     "_target_default_null_typeIS3_EEEE"
#define GLOO_FINISH GLOO "9AsyncWork14finishWorkGlooEv"
#define GLOO_FAIL GLOO "9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE"
#define GLOO_DESTROY GLOO "D1Ev"
#define GLOO_SEND GLOO "4sendE" TENSORS "ii"
#define GLOO_RECV GLOO "4recvE" TENSORS "ii"
#define BUFFER \
	"RN2at6TensorESt10unique_ptrIN4gloo9transport13UnboundBufferESt14default_deleteIS8_EE"
#define GLOO_NEW_SEND GLOO "8SendWorkC1E" BUFFER "m"
#define GLOO_NEW_RECV GLOO "8RecvWorkC1E" BUFFER "NS_6OpTypeEmPKc"
#define GLOO_SEND_WAIT GLOO "8SendWork4waitE" TIMEOUT
#define GLOO_RECV_WAIT GLOO "8RecvWork4waitE" TIMEOUT
#define WORK_WAIT "_ZN4c10d4Work4waitE" TIMEOUT
#define REDUCER_FINALIZE "_ZN4c10d7Reducer17finalize_backwardEv"
#define ENGINE_EXECUTE                                                                          \
	"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaI" \
	"S9_EEbbbS7_"
#define ANNOTATE "_ZN5torch8autograd8profiler25record_function_enter_newERK"
#define ANNOTATE_NEW ANNOTATE STRING "RKSt8optionalIS7_E"
#define ANNOTATE_OLD ANNOTATE OLD_STRING "RKSt8optionalISsE"
#define RECORD_NEW "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"
#define RECORD_END "_ZN2at14RecordFunction3endEv"
#define WRITER "_ZN6caffe29serialize19PyTorchStreamWriter"
#define WRITER_SETUP WRITER "5setupERK"
#define WRITER_END WRITER "14writeEndOfFileEv"
