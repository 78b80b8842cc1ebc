/* direct_stores.c: write the test by which a split loop takes over the store that follows it.
 *
 * The variable `direct_N` is the store's address if the loop writes there, and otherwise 0.
 */
#include "cpu/emit/nest.h"

/* The test goes through the segments once more, which for shorter ones costs more than the copy that it saves. */
enum { SHORTEST_SEGMENT = 128, WIDEST_ELEMENT = 8 };

const char *tw_direct_address(tw_writer *writer, const tw_step *step) {
    return TW_TEXT(writer, "direct_%d", step->direct_store->id);
}

void tw_write_direct_test(tw_nest *nest, const char *const *periods, int count) {
    tw_writer *writer = nest->writer;
    if (!nest->step->direct_store || nest->reads_anywhere)
        return;
    tw_text *out = &nest->prologue.text;
    tw_cpu_place target = tw_view_place(writer, nest->step->direct_store);
    const char *direct = tw_direct_address(writer, nest->step), *j = nest->inner;
    const char *end = TW_TEXT(writer, "%s + %s * %dl", target.data,
                              tw_end_text(writer, &target, tw_inner_axis(target.type)), tw_carrier_bytes(target.type));
    tw_append(out, "if (!context->bypasses_cache");
    for (int index = 0; index < count; index++)
        tw_append(out, " && %s >= %d", periods[index], SHORTEST_SEGMENT);
    tw_append(out, ") {\n%s = %s;\n%s%slong %s;\nu64 first, last;\n", direct, target.data, nest->segment_loop,
              nest->row.text.data, j);
    for (int index = 0; index < nest->addresses.count; index++) {
        const char *address = nest->addresses.items[index];
        tw_append(out, "%s = %s, first = %s, %s = %s - 1, last = %s;\n", j, nest->start, address, j, nest->stop,
                  address);
        tw_append(out, "if (MIN(first, last) < %s && MAX(first, last) > %s - %d) %s = 0;\n", end, target.data,
                  WIDEST_ELEMENT, direct);
    }
    tw_append(out, "}\n}\n");
}
