/* product.c: write a dot as a call of the runtime's micro-kernels, on factors that stay where they are. */
#include "cpu/emit/writer.h"

static const char *batch_address(tw_writer *writer, const tw_cpu_place *place) {
    if (place->type.rank == 2)
        return place->data;
    return TW_TEXT(writer, "%s + batch * (%s * %dl)", place->data, place->stride[0], tw_carrier_bytes(place->type));
}

static const char *matrix(tw_writer *writer, tw_value *factor) {
    tw_cpu_place place = tw_place_of(writer, factor);
    int row = place.type.rank - 2, column = row + 1;
    const char *row_end = tw_end_text(writer, &place, row);
    if (row)
        row_end = TW_TEXT(writer, "batch >= %s && batch < %s ? %s : 0", tw_begin_text(&place, 0),
                          tw_end_text(writer, &place, 0), row_end);
    return TW_TEXT(writer, "{%s, %s, %s, %s, %s, %s, %s}", batch_address(writer, &place), place.stride[row],
                   tw_begin_text(&place, row), row_end, place.stride[column], tw_begin_text(&place, column),
                   tw_end_text(writer, &place, column));
}

/* A test that neither factor was gathered into scratch, which the next trip would overwrite. */
static const char *factors_stay_valid(tw_writer *writer, const tw_op *dot) {
    const char *text = "1";
    for (int side = 0; side < 2; side++) {
        const tw_op *load = tw_factor_load(writer->plan, dot->operands[side]);
        if (tw_has_offsets(load))
            text = TW_TEXT(writer, "%s && %s", text, tw_scalar_text(writer, load->operands[TW_VIEW_REGULAR]));
    }
    return text;
}

static const char *is_right_unchanged(tw_writer *writer, const tw_op *dot) {
    if (!tw_placed(writer->plan, dot->results[0])->step->has_unchanged_factor)
        return "0";
    const tw_op *load = tw_factor_load(writer->plan, dot->operands[1]);
    return tw_has_offsets(load) ? tw_scalar_text(writer, load->operands[TW_VIEW_REGULAR]) : "1";
}

void tw_write_dot(tw_writer *writer, const tw_op *dot) {
    tw_type type = dot->results[0]->type;
    tw_cpu_place sum = tw_place_of(writer, dot->results[0]);
    const char *addend = "0";
    if (!tw_is_zero(dot->operands[2])) {
        tw_cpu_place place = tw_place_of(writer, dot->operands[2]);
        addend = batch_address(writer, &place);
    }
    writer->multiplies = true;
    tw_line(writer, type.rank == 3 ? "for (long batch = 0; batch < %d; batch++) {" : "{", type.shape[0]);
    tw_line(writer, "tw_cpu_product product = {%s, %s, %s, %s, %d, %d, %d, %s};", matrix(writer, dot->operands[0]),
            matrix(writer, dot->operands[1]), addend, batch_address(writer, &sum), type.shape[type.rank - 2],
            type.shape[type.rank - 1], dot->operands[0]->type.scalar, is_right_unchanged(writer, dot));
    if (dot == writer->postponed)
        tw_line(writer, "if (%s) context->postpone(context, &pending_%d, &product);\nelse",
                factors_stay_valid(writer, dot), dot->id);
    tw_line(writer, "context->multiply(context, &product);\n}");
}
