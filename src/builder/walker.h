/* walker.h: the calls of the builder that only the walker of Python source needs. They fail as the public ones do. */
#ifndef TW_BUILDER_WALKER_H
#define TW_BUILDER_WALKER_H

#include <tilewright/builder.h>

/* A literal as `name = 0.1` leaves it: a value of its own type. An f32 still has all its digits where it meets f64. */
tw_value *tw_build_named(tw_builder *builder, tw_value *value);
/* How often tw_begin_for would run its body; none if negative. For a loop that may leave early, which is a `repeat`. */
tw_value *tw_build_trip_count(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step);

#endif
