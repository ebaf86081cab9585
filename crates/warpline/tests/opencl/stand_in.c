// A stand-in for the OpenCL loader, with the faults that real installations have. Platform 1 fails
// every call, 2 has no device, and 3 has two: one that answers every query with 0 bytes, and one
// that accepts any buffer and runs out of memory at its first use. Most functions are missing.
// With STAND_IN_NO_PLATFORM set there is no platform at all.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MUTE = 10, LAZY = 11, UNKNOWN_STATUS = -4242 };

static int answer(const void* value, size_t size, void* to, size_t* size_to) {
    if (to) memcpy(to, value, size);
    if (size_to) *size_to = size;
    return 0;
}

static int ids(intptr_t first, unsigned count, intptr_t* to, unsigned* count_to) {
    for (unsigned i = 0; to && i < count; i++) to[i] = first + i;
    if (count_to) *count_to = count;
    return 0;
}

static void* made(int* status) {
    *status = 0;
    return (void*)64;
}

#ifdef __cplusplus
extern "C" {
#endif

int clGetPlatformIDs(unsigned room, intptr_t* to, unsigned* count) {
    return getenv("STAND_IN_NO_PLATFORM") ? -1001 : ids(1, 3, to, count);
}

int clGetPlatformInfo(intptr_t platform, unsigned key, size_t room, void* to, size_t* size) {
    return platform == 1 ? UNKNOWN_STATUS : answer("", 0, to, size);
}

int clGetDeviceIDs(intptr_t platform, uint64_t type, unsigned room, intptr_t* to, unsigned* count) {
    return platform == 1 ? UNKNOWN_STATUS : platform == 2 ? -1 : ids(MUTE, 2, to, count);
}

int clGetDeviceInfo(intptr_t device, unsigned key, size_t room, void* to, size_t* size) {
    uint64_t gibibytes_80 = 80ull << 30, gibibyte = 1ull << 30;
    uint32_t yes = 1;
    if (device == MUTE) return answer("", 0, to, size);
    switch (key) {
    case 0x102B: return answer("  Lazy GPU \0", 13, to, size);
    case 0x102F: return answer("OpenCL 2.0-beta", 15, to, size);
    case 0x101F: return answer(&gibibytes_80, 8, to, size);
    case 0x1010: return answer(&gibibyte, 8, to, size);
    case 0x1028: return answer(&yes, 4, to, size);
    case 0x4999: return UNKNOWN_STATUS;
    default: return -30;
    }
}

void* clCreateContext(void* a, unsigned b, void* c, void* d, void* e, int* status) { return made(status); }
void* clCreateCommandQueue(void* a, void* b, uint64_t c, int* status) { return made(status); }
void* clCreateBuffer(void* a, uint64_t b, size_t c, void* d, int* status) { return made(status); }
int clEnqueueFillBuffer(void) { return 0; }
int clFinish(void* queue) { return -4; }

#ifdef __cplusplus
}
#endif
