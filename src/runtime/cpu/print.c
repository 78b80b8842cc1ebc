/* print.c: device_print, in Triton's form: a line for each element, such as "pid (0, 0, 0) idx ( 3) x: 1.500000". */
#include <stdio.h>
#include <string.h>

#include "cpu/target.h"
#include "ir/format.h"
#include "runtime/cpu/launch.h"

static void print_element(tw_cpu_printed tile, int64_t position, bool hex) {
    tw_type type = tile.scalar < 0 ? tw_pointer_type(TW_I8) : tw_scalar_type((tw_scalar)tile.scalar);
    int bytes = tw_carrier_bytes(type), unused = 64 - 8 * bytes;
    unsigned long long bits = 0;
    memcpy(&bits, (const char *)tile.data + position * bytes, (size_t)bytes);
    if (tw_is_bool(type))
        (void)printf(hex ? "0x%d\n" : "%d\n", bits != 0);
    else if (hex || tw_is_pointer(type))
        (void)printf("0x%0*llx\n", hex ? 2 * bytes : 1, bits);
    else if (tw_is_float(type))
        (void)printf("%f\n", tw_decode_float(type.scalar, bits));
    else if (tw_is_signed(type))
        (void)printf("%lld\n", (long long)(bits << unused) >> unused);
    else
        (void)printf("%llu\n", bits);
}

static void print_index(int rank, const int *shape, int64_t position, int64_t elements) {
    for (int axis = 0; axis < rank; axis++) {
        elements /= shape[axis];
        int width = snprintf(NULL, 0, "%d", shape[axis] - 1);
        (void)printf("%s%*d", axis ? ", " : "", width, (int)(position / elements % shape[axis]));
    }
}

/* The verifier has checked that each conversion suits its tile. */
static void print_formatted(const char *format, const tw_cpu_printed *tiles, int64_t position) {
    while (*format) {
        size_t length = *format == '%' ? tw_conversion_length(format) : 1;
        char conversion[16] = {0};
        memcpy(conversion, format, length);
        format += length;
        if (length == 1 || format[-1] == '%')
            (void)putchar(*conversion);
        else if (format[-2] == 'l')
            (void)printf(conversion, ((const long long *)tiles++->data)[position]);
        else
            (void)printf(conversion, ((const double *)tiles++->data)[position]);
    }
    (void)putchar('\n');
}

void tw_print_tiles(tw_cpu_context *context, const char *prefix, int hex, int rank, const int *shape, int count,
                    const tw_cpu_printed *tiles) {
    const int *id = context->id;
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++)
        elements *= shape[axis];
    /* The label is the prefix, with one space before it and one colon after. */
    const char *label = prefix + (prefix[0] == ' ');
    int length = (int)strlen(label);
    length -= length && label[length - 1] == ' ';
    length -= length && label[length - 1] == ':';
    flockfile(stdout);
    for (int64_t position = 0; hex < 0 && position < elements; position++) {
        (void)printf("pid (%d, %d, %d) %s", id[0], id[1], id[2], rank ? "idx (" : "");
        print_index(rank, shape, position, elements);
        (void)printf("%s", rank ? ") " : "");
        print_formatted(prefix, tiles, position);
    }
    if (!count && hex >= 0)
        (void)printf("pid (%d, %d, %d) %s\n", id[0], id[1], id[2], label);
    for (int operand = 0; hex >= 0 && operand < count; operand++)
        for (int64_t position = 0; position < elements; position++) {
            (void)printf("pid (%d, %d, %d) idx (", id[0], id[1], id[2]);
            print_index(rank, shape, position, elements);
            (void)printf(")%s%.*s: ", length ? " " : "", length, label);
            if (count > 1)
                (void)printf("(operand %d) ", operand);
            print_element(tiles[operand], position, hex);
        }
    (void)fflush(stdout);
    funlockfile(stdout);
}
