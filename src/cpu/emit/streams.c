/* streams.c: write the prefetches and the tests for non-temporal stores that plan/streams.c chose. */
#include "cpu/emit/nest.h"

/* A tile within both limits is prefetched into L1, and any other into L2. Rows are often a power of two apart, and then
 * all fall in the same few sets. */
enum { L1_TILE_BYTES = 8 * 1024, L1_ROWS = 8 };

static bool suits_l1(tw_type type) {
    return tw_bytes_in_memory(type) <= L1_TILE_BYTES &&
           tw_element_count(type) / type.shape[tw_inner_axis(type)] <= L1_ROWS;
}

void tw_write_stream_setup(tw_writer *writer, const tw_step *step) {
    for (int index = 0; index < step->prefetches.count; index++) {
        tw_prefetch prefetch = step->prefetches.items[index];
        const char *base = tw_scalar_text(writer, prefetch.access->operands[TW_VIEW_BASE]);
        if (prefetch.stream >= 0)
            tw_line(writer, "u64 ahead_%d = %s(&context->streams[%d], %s);",
                    tw_op_number(writer, prefetch.access, index), tw_helper(writer, "predict", TW_U64, 1),
                    prefetch.stream, base);
    }
    if (step->may_be_non_temporal) {
        tw_cpu_place place = tw_view_place(writer, step->store);
        tw_append(writer->out, "context->bytes_stored += %dl", tw_element_bytes(place.type));
        for (int axis = 0; axis < place.type.rank; axis++)
            tw_append(writer->out, " * MAX(%s - %s, 0)", tw_end_text(writer, &place, axis),
                      tw_begin_text(&place, axis));
        tw_line(writer, ";");
    }
}

void tw_write_prefetches(tw_nest *nest) {
    tw_writer *writer = nest->writer;
    for (int index = 0; index < nest->step->prefetches.count && !nest->is_edge; index++) {
        tw_prefetch prefetch = nest->step->prefetches.items[index];
        tw_cpu_place place = tw_view_place(writer, prefetch.access);
        if (prefetch.stream >= 0)
            place.data = TW_TEXT(writer, "ahead_%d", tw_op_number(writer, prefetch.access, index));
        const char *guard = prefetch.source->may_be_non_temporal ? tw_non_temporal_test(nest, &place) : NULL;
        tw_line(writer, "%s__builtin_prefetch((void *)(%s), 0, %d);", guard ? TW_TEXT(writer, "if (!%s) ", guard) : "",
                tw_address(nest, &place, nest->inner), suits_l1(place.type) ? 3 : 2);
    }
}

const char *tw_non_temporal_test(tw_nest *nest, const tw_cpu_place *place) {
    tw_writer *writer = nest->writer;
    const char *test = TW_TEXT(writer, "context->bypasses_cache && (%s) %% %d == 0",
                               tw_address(nest, place, nest->start), TW_CPU_CACHE_LINE);
    return tw_define(nest, TW_I32, false, test).text;
}
