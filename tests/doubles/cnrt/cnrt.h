/* CNRT 6 as a program sees it. Cambricon's own header is not packaged anywhere. */
#pragma once

#include <stddef.h>

typedef enum {
	cnrtSuccess = 0,
	cnrtErrorNotReady = 1,
	cnrtErrorDeviceInvalid = 100005,
	cnrtErrorArgsInvalid = 100006,
	cnrtErrorInvalidResourceHandle = 100014,
	cnrtErrorNoMem = 100100,
	cnrtErrorNoKernel = 101312,
	cnrtErrorDevice = 632006,
	cnrtErrorBusy = 632014,
	cnrtErrorCndrvFuncCall = 632015,
} cnrtRet_t;

typedef enum {
	cnrtFuncTypeBlock = 1,
	cnrtFuncTypeUnion1 = 4,
	cnrtFuncTypeUnion2 = 8,
} cnrtFunctionType_t;

typedef enum {
	cnrtMemcpyHostToDev,
	cnrtMemcpyDevToDev,
	cnrtMemcpyDevToHost,
	cnrtMemcpyNoDirection = 5,
} cnrtMemTransDir_t;

typedef struct {
	unsigned x, y, z;
} cnrtDim3_t;

typedef struct {
	enum {
		cnrtMemTypeUnregistered,
		cnrtMemTypeHost,
		cnrtMemTypeDevice
	} type;
} cnrtPointerAttributes_t;

typedef struct queue *cnrtQueue_t;
typedef struct marker *cnrtNotifier_t;
typedef struct graph *cnrtTaskTopo_t;

void **__bangRegisterFatBinary(void *image);
void __bangRegisterFunction(void **module, const char *function, char *device_function,
			    const char *name, int union_limit, void *sixth, void *seventh,
			    cnrtDim3_t *eighth, cnrtDim3_t *ninth, int *tenth);
cnrtRet_t cnrtInvokeKernel(const void *kernel, cnrtDim3_t tasks, cnrtFunctionType_t type,
			   void **args, size_t reserved, cnrtQueue_t queue);

cnrtRet_t cnrtPeekAtLastError(void);
cnrtRet_t cnrtGetLastError(void);
cnrtRet_t cnrtGetDevice(int *device);
cnrtRet_t cnrtSetDevice(int device);
cnrtRet_t cnrtSyncDevice(void);

cnrtRet_t cnrtQueueCreate(cnrtQueue_t *queue);
cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue);
cnrtRet_t cnrtQueueSync(cnrtQueue_t queue);
cnrtRet_t cnrtQueueBeginCapture(cnrtQueue_t queue, int mode);
cnrtRet_t cnrtQueueIsCapturing(cnrtQueue_t queue, int *status);
cnrtRet_t cnrtQueueEndCapture(cnrtQueue_t queue, cnrtTaskTopo_t *graph);
cnrtRet_t cnrtTaskTopoGetNodes(cnrtTaskTopo_t graph, void **nodes, size_t *count);
cnrtRet_t cnrtTaskTopoEntityInvoke(cnrtTaskTopo_t graph, cnrtQueue_t queue);

cnrtRet_t cnrtNotifierCreate(cnrtNotifier_t *notifier);
cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue);
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtNotifierDuration(cnrtNotifier_t start, cnrtNotifier_t end, float *us);
cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float *ms);

cnrtRet_t cnrtMalloc(void **pointer, size_t bytes);
cnrtRet_t cnrtFree(void *pointer);
cnrtRet_t cnrtPointerGetAttributes(cnrtPointerAttributes_t *attributes, const void *pointer);
cnrtRet_t cnrtMemcpy(void *dst, void *src, size_t bytes, cnrtMemTransDir_t direction);
cnrtRet_t cnrtMemcpyAsync(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
			  cnrtMemTransDir_t direction);
cnrtRet_t cnrtMemsetAsync(void *dst, int value, size_t bytes, cnrtQueue_t queue);
