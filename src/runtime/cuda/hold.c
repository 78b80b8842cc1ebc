#include "runtime/cuda/hold.h"

#include <string.h>

/* Holds that are queued at once have a word each, and a word only grows. */
enum { WORD_COUNT = 256 };

static const char source[] = ".version 7.0\n"
                             ".target sm_80\n"
                             ".address_size 64\n"
                             ".visible .entry tilewright_hold(.param .u64 word, .param .u32 ticket, .param .u64 most)\n"
                             "{\n"
                             "    .reg .pred %p<2>;\n"
                             "    .reg .b32 %r<2>;\n"
                             "    .reg .b64 %d<4>;\n"
                             "    ld.param.u64 %d0, [word];\n"
                             "    ld.param.u32 %r0, [ticket];\n"
                             "    ld.param.u64 %d1, [most];\n"
                             "    setp.eq.u32 %p0, %r0, 0;\n"
                             "    @%p0 bra done;\n"
                             "    mov.u64 %d2, %globaltimer;\n"
                             "    add.u64 %d1, %d1, %d2;\n"
                             "poll:\n"
                             "    ld.volatile.global.u32 %r1, [%d0];\n"
                             "    mov.u64 %d3, %globaltimer;\n"
                             "    setp.lt.u32 %p0, %r1, %r0;\n"
                             "    setp.lt.u64 %p1, %d3, %d1;\n"
                             "    and.pred %p0, %p0, %p1;\n"
                             "    @%p0 bra poll;\n"
                             "done:\n"
                             "    ret;\n"
                             "}\n";

/* Addresses are unified, so the device reaches mapped memory by the host's address. */
static int prepare(const tw_driver *driver, tw_holder *holder) {
    enum { PORTABLE = 1, MAPPED = 2, NOT_SUPPORTED = 801 };
    void *words = NULL, *module = NULL;
    size_t size = WORD_COUNT * sizeof *holder->words;
    int result = driver->allocate_host ? driver->allocate_host(&words, size, PORTABLE | MAPPED) : NOT_SUPPORTED;
    if (result)
        return result;
    holder->words = memset(words, 0, size);
    result = driver->load_module(&module, source, 0, NULL, NULL);
    return result ? result : driver->get_function(&holder->function, module, "tilewright_hold");
}

bool tw_hold_stream(const tw_driver *driver, tw_holder *holder, void *stream, uint32_t ticket, tw_error *error) {
    int result = holder->function ? 0 : prepare(driver, holder);
    if (result == 0) {
        uint64_t word = (uintptr_t)&holder->words[ticket % WORD_COUNT], most = TW_HOLD_NANOSECONDS;
        void *parameters[] = {&word, &ticket, &most};
        result = driver->launch(holder->function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL);
    }
    return tw_driver_check(driver, result, "time a launch", error);
}

void tw_release_stream(tw_holder *holder, uint32_t ticket) {
    if (holder->words)
        holder->words[ticket % WORD_COUNT] = ticket;
}
