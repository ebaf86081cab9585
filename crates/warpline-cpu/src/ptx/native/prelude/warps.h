// What a warp's lanes do together, and how a warp calls the interpreter.

enum Shuffle { Up, Down, Butterfly, Index };

// The lanes that those from `FIRST` on read. One whose source is out of range reads itself, and has no bit
// in `in_range`.
template <Shuffle MODE, int FIRST, class V> INLINE V sources(V operand, V bounds, u32& in_range) {
    V lane = numbers(operand) + FIRST, by = operand & 31, fixed = bounds >> 8 & 31;
    auto limit = as<i32>((lane & fixed) | (bounds & 31 & ~fixed));
    auto source = as<i32>(MODE == Up ? lane - by : MODE == Down ? lane + by : MODE == Butterfly ? lane ^ by
                          : (lane & fixed) | (by & ~fixed));
    auto low = MODE == Up ? limit : source, high = MODE == Up ? source : limit;
    in_range |= at_most(low, high) << FIRST;
    return low <= high ? as<u32>(source) : lane;
}

// The values of these lanes. One that is not among a lane's `members` gives it 0.
template <class V, int N> INLINE V shuffled(const V (&all)[N], V source, V members, bool has_all) {
#ifdef __clang__
    V found = collect<u32>((const u8*)all, source % LANES * 4, Below<COUNT<V>>());
#else
    V found = __builtin_shuffle(all[0], all[N > 1], source);
#pragma GCC unroll 4
    for (u32 next = 2; next < N; next += 2)
        found = source >= next * COUNT<V> ? __builtin_shuffle(all[next], all[(next + 1) % N], source) : found;
#endif
    return LIKELY(has_all) ? found : found & -(members >> source & 1);
}

#ifdef __x86_64__
// It keeps every register but `rax`. So a call that is hardly ever made costs the code around it nothing.
#if BYTES == 64
#define EACH_VECTOR(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" text "\n.endr\n"
#define EACH_MASK(text) ".irp n,0,1,2,3,4,5,6,7\n" text "\n.endr\n"
#define NAME "%zmm\\n"
#else
#define EACH_VECTOR(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
#define EACH_MASK(text)
#define NAME "%ymm\\n"
#endif
asm(".pushsection .text\n"
    "call_interpreter:\n"
    ".irp n,rcx,rdx,rsi,rdi,r8,r9,r10,r11,rbp\n push %\\n\n .endr\n"
    "mov %rsp, %rbp\n sub $2112, %rsp\n and $-64, %rsp\n"
    EACH_VECTOR("vmovaps " NAME ", 64*\\n(%rsp)") EACH_MASK("kmovq %k\\n, 2048+8*\\n(%rsp)")
    "vzeroupper\n call *(%rdi)\n"
    EACH_VECTOR("vmovaps 64*\\n(%rsp), " NAME) EACH_MASK("kmovq 2048+8*\\n(%rsp), %k\\n")
    "mov %rbp, %rsp\n"
    ".irp n,rbp,r11,r10,r9,r8,rdi,rsi,rdx,rcx\n pop %\\n\n .endr\n"
    "ret\n"
    ".popsection");
static_assert(CALLBACK == 0);
#endif

// Has the interpreter carry out a request for the running lanes, and gives a status.
INLINE u32 ask(u64* x, u32 request, u32 warp, u32 lanes) {
    x[REQUEST] = request, x[WARP_NUMBER] = warp, x[RUNNING] = lanes;
#ifdef __x86_64__
    u32 status;
    asm volatile("call call_interpreter" : "=a"(status) : "D"(x) : "memory", "cc");
    return status;
#else
    return ((u32(*)(u64*))x[CALLBACK])(x);
#endif
}
