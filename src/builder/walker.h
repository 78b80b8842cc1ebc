/* walker.h: the calls of the builder that only the walker of Python source needs. They fail as the public ones do. */
#ifndef TW_BUILDER_WALKER_H
#define TW_BUILDER_WALKER_H

#include <tilewright/builder.h>

/* A literal as `name = 0.1` leaves it: a value of its own type. An f32 still has all its digits where it meets f64. */
tw_value *tw_build_named(tw_builder *builder, tw_value *value);
/* How often tw_begin_for would run its body; none if negative. For a loop that may leave early, which is a `repeat`. */
tw_value *tw_build_trip_count(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step);
/* The type in which arithmetic takes two numbers, or TW_SCALAR_COUNT if it refuses them. */
tw_scalar tw_promote(tw_scalar first, tw_scalar second);
/* Whether two integer scalars differ by a constant, as `4 * (i + 1)` and `4 * i` do; and `first` less `second`. */
bool tw_constant_difference(tw_builder *builder, tw_value *first, tw_value *second, int64_t *difference);
/* A line for each element of the values, which are broadcast together. ir/format.h describes `format`. */
bool tw_build_formatted_print(tw_builder *builder, const char *format, tw_value *const *values, int count);

#endif
