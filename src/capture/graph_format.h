/* The step graph: what `profile` logs of a few steps after its window. captures/<pid>.graph, version 1.
 *
 * A header, and then records that are framed as a capture's are. Names and modules count from 1 in the order of their
 * records, and storages in the order in which they were first seen. Frames are those of the process's capture. */
#ifndef SC_CAPTURE_GRAPH_FORMAT_H
#define SC_CAPTURE_GRAPH_FORMAT_H

#include "capture/format.h"

#define SC_GRAPH_MAGIC "STEPSGRF"
#define SC_GRAPH_SUFFIX ".graph"

enum {
    SC_GRAPH_VERSION = 1,
    SC_GRAPH_MOST_BYTES = 128 << 20,
    SC_GRAPH_DIMENSIONS = 6,
    SC_GRAPH_LONGEST_TEXT = 1023,
};

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t flags;
} sc_graph_header;
SC_ASSERT_BYTES(sc_graph_header, 16);

enum { SC_GRAPH_SEES_READS = 1 }; /* such as `tolist`, which run no operator */

typedef enum {
    SC_GRAPH_NAME = 1,
    SC_GRAPH_MODULE = 2,
    SC_GRAPH_HOLDER = 3,
    SC_GRAPH_OPTIMIZER = 4,
    SC_GRAPH_EVENT = 5,
    SC_GRAPH_TENSORS = 6, /* of the event before */
    SC_GRAPH_READ = 7,    /* a storage's number: something looked at it without an operator */
    SC_GRAPH_FREED = 8,   /* a storage's number */
    SC_GRAPH_STEP = 9,    /* an edge. The operators before the first do nothing, and show what logging one costs */
    SC_GRAPH_MARKS = 10,  /* for the device's next timing events, a double each: milliseconds since the one before */
    SC_GRAPH_PEAK = 11,
    SC_GRAPH_WIDENED = 12, /* the frame that made a model float64 */
    SC_GRAPH_FAILURE = 13, /* text: why the log ends early */
    SC_GRAPH_TOOK = 14,    /* the nanoseconds that all of this took, as a 64-bit integer */
} sc_graph_type;

enum {
    SC_TRAIT_VIEW = 1, /* its tensors are not logged, unless it accumulates a gradient */
    SC_TRAIT_RANDOM = 2,
    SC_TRAIT_POINTWISE = 4,
};

/* Followed by the name of an operator ("aten::mm"), an autograd function or a dtype, and a NUL. */
typedef struct {
    uint32_t traits, reserved;
} sc_graph_name_record;
SC_ASSERT_BYTES(sc_graph_name_record, 8);

/* Followed by its name and its class, each ended by a NUL. */
typedef struct {
    uint32_t parent;   /* an earlier module, or 0 */
    uint32_t frame;    /* that built it; 0 unless that was watched */
    uint32_t is_loose; /* it has no parameters and is part of no model, as a loss made on the spot */
    uint32_t reserved;
} sc_graph_module_record;
SC_ASSERT_BYTES(sc_graph_module_record, 16);

enum {
    SC_HELD_AS_PARAMETER = 1,
    SC_HELD_AS_BUFFER = 2, /* or as a plain attribute */
    SC_HELD_BY_OPTIMIZER = 4,
};

typedef struct {
    uint32_t storage, module, how, reserved;
} sc_graph_holder_record;
SC_ASSERT_BYTES(sc_graph_holder_record, 16);

typedef struct {
    uint32_t frame; /* that built it */
    uint32_t groups, different_groups, tensors;
} sc_graph_optimizer_record;
SC_ASSERT_BYTES(sc_graph_optimizer_record, 16);

/* An operator, or the beginning of a scope, or the end of the innermost one. */
typedef enum {
    SC_GRAPH_OPERATOR,
    SC_GRAPH_CALL,     /* of a module */
    SC_GRAPH_FUNCTION, /* a custom autograd function's forward */
    SC_GRAPH_NODE,     /* and its backward */
    SC_GRAPH_COMPILED, /* nothing inside it is logged */
    SC_GRAPH_BACKWARD, /* a pass of autograd's engine */
    SC_GRAPH_END,
    SC_GRAPH_KINDS
} sc_graph_kind;

enum {
    SC_GRAPH_WITH_GRAD = 1,     /* gradients are on; for a backward pass, `create_graph` */
    SC_GRAPH_OTHER_THREAD = 2,  /* autograd's, which numbers its own nodes */
    SC_GRAPH_IS_COMPILED = 4,   /* a module that is compiled as a whole, or a compiled region's node */
    SC_GRAPH_HAS_CHECKSUM = 8,  /* `digest` covers the values of a tensor that was made from Python's */
    SC_GRAPH_EXPANDS_BOTH = 16, /* for `check`: its first two operands had been broadcast against each other */
};

/* Times leave out the logger's own, and whatever interrupted the phase, such as a collection or a collective. */
typedef struct {
    uint8_t kind, phase, flags;
    uint8_t marks;        /* timing events: one before it, and for an operator one after it */
    uint32_t subject;     /* a module, or else a name */
    uint32_t frame;       /* 0 in a backward pass, unless it recomputes, and at an end */
    uint32_t accumulates; /* the storage of the leaf whose gradient the running node accumulates, or 0 */
    int64_t gap_ns;       /* since the event before */
    int64_t ns;           /* in an operator; at the end of a compiled region, in the backward passes that it held */
    int64_t next_node;    /* the sequence number that this thread's next autograd node will get */
    int64_t node;         /* that of the node which is running; else -1 */
    uint64_t digest;      /* of an operator's arguments other than tensors */
    float ignored_share;  /* of a loss's rows */
    uint32_t truths;      /* a bit for each of an operator's positional arguments that is True */
} sc_graph_event_record;
SC_ASSERT_BYTES(sc_graph_event_record, 64);

enum {
    SC_TENSOR_IS_GIVEN = 1,
    SC_TENSOR_IS_WRITTEN = 2, /* as well as given */
    SC_TENSOR_IS_RETURNED = 4,
    SC_TENSOR_ON_DEVICE = 8,
};

typedef struct {
    uint32_t storage; /* 0 if it has none, as a sparse tensor */
    uint32_t dtype;   /* a name */
    uint32_t offset;  /* its lowest bits */
    uint8_t flags, element_bytes, dimensions;
    uint8_t position;                    /* of its argument, or among the results */
    uint32_t shape[SC_GRAPH_DIMENSIONS]; /* further leading dimensions are folded into the first */
} sc_graph_tensor_record;
SC_ASSERT_BYTES(sc_graph_tensor_record, 40);

/* The best that the device did after the steps. */
typedef struct {
    uint32_t dtype; /* a name; 0 for memory traffic */
    uint32_t reserved;
    double per_s; /* operations or bytes */
} sc_graph_peak_record;
SC_ASSERT_BYTES(sc_graph_peak_record, 16);

#endif
