// Stands in for NVIDIA's driver, runtime, cuDNN and NVML, so that ONNX Runtime's own CUDA provider
// runs without a GPU. Memory is the host's and kernels do nothing, so only copies move data.
// Work in a stream is done as late as CUDA allows, so that a missing wait gives a wrong answer.
// `stand_in.py` says what the STAND_IN_* variables mean, and adds the functions that only succeed.
#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_PROCESSES = 64, MAX_GPUS = 4, MAX_BLOCKS = 4096, PINNED = -1, NVML_UNSUPPORTED = 3 };

// What each process holds, in a file that all of them map: they compete for the cards.
static struct { pid_t pid; size_t bytes[MAX_GPUS]; } *holders, *self;
static struct block { char *start; size_t size; int gpu; } blocks[MAX_BLOCKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int current_gpu;
static __thread cudaError_t last_error;
static int device_flags[MAX_GPUS];
static _Atomic pid_t capturing_thread;
static int trace_file;

static long setting(const char *name) { return atol(getenv(name)); }
static size_t card_bytes(void) { return setting("STAND_IN_MIB") << 20; }
static void *new_handle(void) { return malloc(1); }

static char *in_folder(const char *name, int pid) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s.%d", getenv("STAND_IN_FOLDER"), name, pid);
    return path;
}

static void join_the_holders(void) {
    trace_file = open(in_folder("trace", 0), O_WRONLY | O_CREAT | O_APPEND, 0600);
    int file = open(in_folder("holders", 0), O_RDWR | O_CREAT, 0600);
    size_t size = MAX_PROCESSES * sizeof *holders;
    if (ftruncate(file, size)) abort();
    self = holders = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    while (!__sync_bool_compare_and_swap(&self->pid, 0, getpid())) self++;
}

static void start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, join_the_holders);
}

static size_t used_bytes(int gpu) {
    start();
    size_t used = 0;
    for (int i = 0; i < MAX_PROCESSES && holders[i].pid; i++)
        if (kill(holders[i].pid, 0) == 0) used += holders[i].bytes[gpu];
    return used;
}

static void trace(const char *call, size_t bytes) {
    start();
    int (*holds_gil)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    dprintf(trace_file, "%d %d %s %zu %d %zu\n", getpid(), gettid(), call, bytes, holds_gil(),
            self->bytes[current_gpu]);
}

// In global mode, another thread's allocation or wait spoils a capture.
static cudaError_t context_state(void) {
    pid_t capturer = capturing_thread;
    if (capturer && capturer != gettid()) {
        trace("spoilt-capture", 0);
        return cudaErrorStreamCaptureUnsupported;
    }
    return access(in_folder("dead", getpid()), F_OK) ? cudaSuccess : cudaErrorIllegalAddress;
}

// A stream, or a graph, is a list of the copies and launches that are yet to be done.

struct step { void *to; const void *from; size_t size; int is_launch; };
struct CUstream_st { struct step *steps; int count; struct CUstream_st *graph; };

static cudaStream_t new_stream(void) { return calloc(1, sizeof(struct CUstream_st)); }

static cudaStream_t resolved(cudaStream_t stream) {
    static struct CUstream_st legacy;
    static __thread struct CUstream_st own;
    return stream == cudaStreamPerThread ? &own : stream <= cudaStreamLegacy ? &legacy : stream;
}

static void enqueue(cudaStream_t stream, struct step step) {
    stream = resolved(stream)->graph ?: resolved(stream);
    stream->steps = realloc(stream->steps, (stream->count + 1) * sizeof step);
    stream->steps[stream->count++] = step;
}

static cudaError_t finish(cudaStream_t stream) {
    stream = resolved(stream);
    if (stream->graph) return cudaErrorStreamCaptureUnsupported;
    for (struct step *each = stream->steps; each < stream->steps + stream->count; each++) {
        while (each->is_launch && !access(in_folder("busy", 0), F_OK)) usleep(1000);
        if (each->size) memmove(each->to, each->from, each->size);
    }
    stream->count = 0;
    return context_state();
}

// Memory

static struct block *block_at(const char *address) {
    for (struct block *each = blocks; each < blocks + MAX_BLOCKS; each++)
        if (each->start <= address && address < each->start + each->size) return each;
    return NULL;
}

static cudaError_t allocate(void **address, size_t size, int gpu) {
    if (gpu != PINNED && used_bytes(gpu) + size > card_bytes()) {
        trace("out-of-memory", size);
        return last_error = cudaErrorMemoryAllocation;
    }
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    *address = mmap(NULL, size ?: 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    pthread_mutex_lock(&lock);
    struct block *unused = blocks;
    while (unused->start) unused++;
    *unused = (struct block){*address, size, gpu};
    if (gpu != PINNED) self->bytes[gpu] += size;
    pthread_mutex_unlock(&lock);
    trace(gpu == PINNED ? "pin" : "allocate", size);
    return context_state();
}

cudaError_t cudaMalloc(void **address, size_t size) { return allocate(address, size, current_gpu); }
cudaError_t cudaMallocHost(void **address, size_t size) { return allocate(address, size, PINNED); }
cudaError_t cudaFreeHost(void *address) { return cudaFree(address); }

cudaError_t cudaFree(void *address) {
    pthread_mutex_lock(&lock);
    struct block *block = block_at(address);
    if (block) {
        if (block->gpu != PINNED) self->bytes[block->gpu] -= block->size;
        trace("free", block->size);
        munmap(block->start, block->size);
        *block = (struct block){0};
    }
    pthread_mutex_unlock(&lock);
    return context_state();
}

cudaError_t cudaMemGetInfo(size_t *unused, size_t *total) {
    *total = card_bytes();
    *unused = *total - used_bytes(current_gpu);
    return cudaSuccess;
}

static const char *kind_of(const void *address) {
    struct block *block = block_at(address);
    return !block ? "pageable" : block->gpu == PINNED ? "pinned" : "device";
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    char call[32];
    snprintf(call, sizeof call, "%s>%s", kind_of(from), kind_of(to));
    trace(call, size);
    enqueue(stream, (struct step){to, from, size});
    // CUDA is done with pageable memory when the call returns.
    return strstr(call, "pageable") && !resolved(stream)->graph ? finish(stream) : context_state();
}

// It does not wait for a copy within a device.
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    cudaError_t error = cudaMemcpyAsync(to, from, size, kind, 0);
    return *kind_of(to) == 'd' && *kind_of(from) == 'd' ? error : finish(0);
}

// Devices

static cudaError_t driver_state(void) {
    return setting("STAND_IN_DRIVER") < CUDART_VERSION ? cudaErrorInsufficientDriver : cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) { *count = setting("STAND_IN_GPUS"); return driver_state(); }
cudaError_t cudaGetDevice(int *gpu) { *gpu = current_gpu; return cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int *version) { *version = CUDART_VERSION; return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER"); return cudaSuccess; }

cudaError_t cudaSetDevice(int gpu) {
    if (gpu >= setting("STAND_IN_GPUS")) return cudaErrorInvalidDevice;
    current_gpu = gpu;
    return driver_state();
}

cudaError_t cudaSetDeviceFlags(unsigned flags) { device_flags[current_gpu] = flags; return 0; }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int gpu) {
    *properties = (struct cudaDeviceProp){
        .name = "Stand-in", .totalGlobalMem = card_bytes(),
        .major = setting("STAND_IN_CAPABILITY") / 10, .minor = setting("STAND_IN_CAPABILITY") % 10,
        .multiProcessorCount = 32, .warpSize = 32, .sharedMemPerBlock = 48 << 10,
        .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 1024,
        .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {INT_MAX, 65535, 65535},
    };
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int gpu) {
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = setting("STAND_IN_CAPABILITY") / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = setting("STAND_IN_CAPABILITY") % 10; break;
    default: *value = 1024;
    }
    return cudaSuccess;
}

// As with ONNX Runtime's wheel, a launch finds no code for compute capability 10.0.
cudaError_t __cudaLaunchKernel(void) {
    return setting("STAND_IN_CAPABILITY") == 100 ? last_error = cudaErrorNoKernelImageForDevice : 0;
}

cudaError_t cudaGetLastError(void) { return __sync_lock_test_and_set(&last_error, cudaSuccess); }
const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    default: return "another error";
    }
}

// Streams and CUDA graphs

cudaError_t cudaDeviceSynchronize(void) { trace("wait-for-all", 0); return context_state(); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { *stream = new_stream(); return 0; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { *event = new_handle(); return 0; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { finish(stream); return 0; }

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t call, void *data) {
    finish(stream);
    call(data);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    int sleeps = (device_flags[current_gpu] & cudaDeviceScheduleMask) == cudaDeviceScheduleBlockingSync;
    if (resolved(stream)->count) trace(sleeps ? "sleep" : "spin", 0);
    return finish(stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    trace("capture", 0);
    stream->graph = new_stream();
    capturing_thread = gettid();
    usleep(10000);  // Time for another thread to spoil it.
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = resolved(stream)->graph != NULL;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = (cudaGraph_t)stream->graph;
    stream->graph = NULL;
    capturing_thread = 0;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph, unsigned long long flags) {
    *ready = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
    trace("replay", 0);
    cudaStream_t graph = (cudaStream_t)ready;
    enqueue(stream, (struct step){.is_launch = 1});
    for (int i = 0; i < graph->count; i++) enqueue(stream, graph->steps[i]);
    return context_state();
}

// cuDNN offers one engine for every convolution, which needs no workspace.

size_t cudnnGetVersion(void) { return CUDNN_VERSION; }
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) { *handle = new_handle(); return 0; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void **descriptor) {
    if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) trace("plan", 0);
    *descriptor = new_handle();
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(void *const descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values) {
    int is_number = values && room == 1 && (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_INT32);
    if (is_number) memset(values, 0, type == CUDNN_TYPE_INT64 ? 8 : 4);
    if (is_number && name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT) *(int64_t *)values = 1;
    int is_engine = name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE;
    if (count) *count = is_number || is_engine;
    return CUDNN_STATUS_SUCCESS;
}

// NVML. A handle is the GPU's index, and the first GPU does not report its load.

int nvmlInitWithFlags(void) { return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = setting("STAND_IN_GPUS"); return 0; }
int nvmlDeviceGetHandleByIndex_v2(int index, long *handle) { *handle = index; return 0; }
int nvmlDeviceGetUUID(long gpu, char *uuid, int room) { snprintf(uuid, room, "GPU-%ld0ab", gpu); return 0; }
int nvmlDeviceGetUtilizationRates(long gpu, int *percent) { *percent = 25; return gpu ? 0 : NVML_UNSUPPORTED; }

int nvmlDeviceGetMemoryInfo(long gpu, struct { size_t total, unused, used; } *memory) {
    memory->total = card_bytes();
    memory->used = used_bytes(gpu);
    memory->unused = memory->total - memory->used;
    return 0;
}
