/* report.h: how a checked kernel tells its host what it has seen.
 *
 *     report %when, %recipient, %kind, %detail, ...
 *
 * does nothing unless the scalar `when` is true. Details are i64 scalars; the op's `text` and position go with them.
 *
 * On the CPU the recipient is the address of a tw_cpu_observer, which is called and may stop the launch. There a detail
 * may be a tile too, and is passed as the address of its elements. Unless the word after the observer's function is
 * set, nobody wants the events of loads and services.
 *
 * On CUDA the recipient is the address of a tw_fault, which the first report fills in. The kernel goes on, since a trap
 * would take the whole context with it; it traps only if the address is 0.
 */
#ifndef TW_IR_REPORT_H
#define TW_IR_REPORT_H

#include <stdint.h>

enum { TW_REPORT_WHEN, TW_REPORT_RECIPIENT, TW_REPORT_KIND, TW_REPORT_DETAILS };

/* With the details of each. */
typedef enum tw_report_kind {
    TW_FAULT_BOUNDS,    /* an address; the tw_origins of the pointer */
    TW_FAULT_ASSERTION, /* none */
    TW_FAULT_HINT,      /* a tw_hint; its amount; the value that breaks it */
    TW_FAULT_NAN,       /* none */
    TW_FAULT_RACE,      /* an address; the other program's number. Only the host makes it */
    TW_EVENT_STORE,     /* see TW_STORE_BASE */
    TW_EVENT_ORDER,     /* TW_ORDER_ flags */
    TW_EVENT_LOAD,      /* as for a store, with no values */
    TW_EVENT_SERVICE,   /* see TW_SERVICE_KIND */
    /* A race with another rank: an address; the same place in this rank's heap; whose heap it is in. The host makes it.
     */
    TW_FAULT_PEERS
} tw_report_kind;

/* The details of a `remote` op: the tw_service, the rank or -1, and three operands. A wait is reported after it has
 * ended, with the value that it saw; the others are reported before. */
enum { TW_SERVICE_KIND, TW_SERVICE_RANK, TW_SERVICE_OPERANDS };

/* The details of a store that the observer is to make, as in view.h. Each axis has its extent, its stride in bytes, its
 * begin and end, and the steps along it through the offsets (i64 bytes) and through the mask (i8). Either may be 0. */
enum { TW_STORE_BASE, TW_STORE_VALUES, TW_STORE_OFFSETS, TW_STORE_MASK, TW_STORE_BYTES, TW_STORE_RANK, TW_STORE_AXES };
enum {
    TW_AXIS_EXTENT,
    TW_AXIS_STRIDE,
    TW_AXIS_BEGIN,
    TW_AXIS_END,
    TW_AXIS_OFFSET_STEP,
    TW_AXIS_MASK_STEP,
    TW_AXIS_SIZE
};

enum {
    TW_ORDER_RELEASES = 1, /* others may learn that this program's earlier stores are done */
    TW_ORDER_ACQUIRES = 2, /* this program may learn of another's release */
    TW_ORDER_POLLS = 4,    /* this program may learn of any store at all */
    TW_ORDER_LEARNS = 8    /* it acquires or polls, and not by a service */
};

enum { TW_FAULT_DETAILS = 3, TW_FAULT_TEXT_BYTES = 512 };

typedef struct tw_fault {
    int32_t is_claimed;
    int32_t line, column;
    int32_t program[3];
    int64_t kind, details[TW_FAULT_DETAILS];
    char file[TW_FAULT_TEXT_BYTES], text[TW_FAULT_TEXT_BYTES];
} tw_fault;

#endif
