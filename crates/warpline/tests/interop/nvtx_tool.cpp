// Stands in for a profiler: it takes three of NVTX's slots, and prints each call.

#include <cstddef>
#include <cstdio>

using Function = void (*)();

struct Callbacks {
    size_t size;
    int (*module_table)(int module, Function*** table, unsigned* count);
};

static void mark(const char* name) { std::printf("nvtx mark %s\n", name); }
static int push(const char* name) { return std::printf("nvtx push %s\n", name); }
static int pop() { return std::printf("nvtx pop\n"); }

extern "C" int InitializeInjectionNvtx2(const void* (*export_table)(unsigned)) {
    auto* callbacks = static_cast<const Callbacks*>(export_table(1));
    Function** table;
    unsigned count;
    if (callbacks->size != sizeof(Callbacks) || callbacks->module_table(7, &table, &count)) return 0;
    // Real tools write every slot of every module.
    for (int module = 6; module > 0; --module) {
        if (!callbacks->module_table(module, &table, &count) || table[0] || table[count]) return 0;
        for (unsigned slot = 1; slot < count; ++slot) *table[slot] = nullptr;
    }
    *table[2] = reinterpret_cast<Function>(mark);
    *table[9] = reinterpret_cast<Function>(push);
    *table[11] = reinterpret_cast<Function>(pop);
    return 1;
}
