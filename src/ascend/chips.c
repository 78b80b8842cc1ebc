/* chips.c: the chips, with the sizes that the vendor's compiler reports for them. */
#include <string.h>
#include <strings.h>

#include "ascend/ascend.h"

enum { KIB = 1024 };

static const tw_chip chips[] = {
    {"a2", "A2", 2, "Ascend910B4", {192 * KIB, 512 * KIB, 128 * KIB}, .has_ffts = true},
    {"a3", "A3", 3, "Ascend910_9382", {192 * KIB, 512 * KIB, 128 * KIB}, .has_ffts = true},
    {"950", "950", 950, "Ascend950PR_9589", {248 * KIB, 512 * KIB, 256 * KIB}, .has_wide_unsigned = true},
};

static const struct {
    const char *prefix;
    int architecture;
} parts[] = {{"Ascend910B", 2}, {"Ascend910_93", 3}, {"Ascend910_95", 950}, {"Ascend950", 950}};

const tw_chip *tw_chip_numbered(int architecture) {
    for (int index = 0; index < TW_COUNT(chips); index++)
        if (chips[index].architecture == architecture)
            return &chips[index];
    return NULL;
}

const tw_chip *tw_chip_named(const char *name) {
    for (int index = 0; index < TW_COUNT(chips); index++)
        if (strcasecmp(chips[index].name, name) == 0)
            return &chips[index];
    for (int index = 0; index < TW_COUNT(parts); index++)
        if (strncmp(parts[index].prefix, name, strlen(parts[index].prefix)) == 0)
            return tw_chip_numbered(parts[index].architecture);
    return NULL;
}
