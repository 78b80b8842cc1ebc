/* format.h: the text of a `print` that has `is_format`. It is one of printf's, with a conversion for each operand. */
#ifndef TW_IR_FORMAT_H
#define TW_IR_FORMAT_H

#include <string.h>

enum { TW_MAX_FORMATTED = 12 }; /* CUDA's printf takes 32 arguments, and the position needs up to 19 */

/* The length of the `%%` or the conversion at `text`, or 0 if it is neither. A conversion has flags, a width and a
 * precision of up to two digits each, and then one of `eEfgG` for f64, or `ll` and one of `duoxX` for i64 or u64. */
static inline size_t tw_conversion_length(const char *text) {
    if (text[1] == '%')
        return 2;
    size_t flags = strspn(text + 1, "-+ #0"), width = strspn(text + 1 + flags, "0123456789"), precision = 0;
    const char *rest = text + 1 + flags + width;
    if (*rest == '.') {
        precision = strspn(rest + 1, "0123456789");
        rest += 1 + precision;
    }
    size_t is_long = strncmp(rest, "ll", 2) == 0 ? 2 : 0;
    if (flags > 5 || width > 2 || precision > 2 || !rest[is_long] ||
        !strchr(is_long ? "duoxX" : "eEfgG", rest[is_long]))
        return 0;
    return (size_t)(rest - text) + is_long + 1;
}

#endif
