/* syntax.h: the spellings that the printer and the parser of IR text share. docs/ir.md describes the text form. */
#ifndef TW_IR_SYNTAX_H
#define TW_IR_SYNTAX_H

#include "ir/ir.h"

/* Stored text outlives the library: raise this whenever old text would be misread. */
enum { TW_TEXT_VERSION = 1 };

enum {
#define ATTRIBUTE(name) TW_ATTRIBUTE_##name,
#include "ir/attributes.def"
#undef ATTRIBUTE
    TW_ATTRIBUTE_COUNT
};

/* An attribute is a flag (`reverse`), a choice (`scope=system`), or else a number (`axis=1`). */
typedef struct tw_attribute_syntax {
    const char *name;
    bool is_flag;
    const char *const *choices;
    int choice_count;
} tw_attribute_syntax;

tw_attribute_syntax tw_attribute_syntax_of(int attribute);
int32_t tw_get_attribute(const tw_attributes *attributes, int attribute);
void tw_set_attribute(tw_attributes *attributes, int attribute, int32_t value);
/* What this op calls its `list` attribute. */
const char *tw_list_name(tw_opcode opcode);

static inline const char *tw_second_region_name(tw_opcode opcode) {
    return opcode == TW_OP_WARP_SPECIALISE ? "producer" : "else";
}

/* The operands of a view op that are written as `name=value`, and left out when they have their default. */
typedef struct tw_view_option {
    const char *name;
    int operand;
    tw_scalar scalar; /* of the default, a constant */
    int64_t value;
} tw_view_option;

enum { TW_VIEW_OPTION_COUNT = 4 };
extern const tw_view_option tw_view_options[TW_VIEW_OPTION_COUNT];
const char *tw_view_option_name(const tw_op *op, const tw_view_option *option);

/* Unlike <ctype.h>, these ignore the host's locale. */
static inline bool tw_is_digit(int character) {
    return character >= '0' && character <= '9';
}

static inline bool tw_is_name_character(int character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') || tw_is_digit(character) ||
           character == '_' || character == '.';
}

#endif
