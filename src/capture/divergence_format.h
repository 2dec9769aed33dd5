/* What `tensors diverge` keeps of the tensors of one process: captures/<pid>.observed, version 1.
 *
 * A header, and then records in the order of their making. No tensor is kept whole. A digest of all its values shows
 * whether two differ at all, a sketch shows by how much, and a sample shows how the difference is spread. */
#ifndef SC_CAPTURE_DIVERGENCE_FORMAT_H
#define SC_CAPTURE_DIVERGENCE_FORMAT_H

#include <stdint.h>

#include "capture/layout.h"

#define SC_OBSERVED_MAGIC "STEPSOBS"
#define SC_OBSERVED_SUFFIX ".observed"

enum {
    SC_OBSERVED_VERSION = 1,
    SC_OBSERVED_MOST_BYTES = 128 * 1024 * 1024, /* of one file */
    SC_OBSERVED_MOST_SAMPLES = 1024,
    SC_OBSERVED_MOST_DIMENSIONS = 8,
    SC_OBSERVED_TEXTS = 4,
    SC_OBSERVED_LONGEST_TEXT = 511,
    SC_OBSERVED_GENERATORS = 3, /* PyTorch's, Python's and NumPy's */
    SC_SKETCH_SIZE = 32,
};

typedef struct {
    char magic[8];
    uint32_t version;
    int32_t rank;
} sc_observed_header;
SC_ASSERT_BYTES(sc_observed_header, 16);

typedef enum {
    SC_OBSERVED_INITIAL,  /* a parameter or buffer, before its model's first use */
    SC_OBSERVED_BATCH,    /* from a DataLoader */
    SC_OBSERVED_INPUT,    /* an argument of a module */
    SC_OBSERVED_OUTPUT,   /* of a module */
    SC_OBSERVED_LOSS,     /* where a backward pass starts */
    SC_OBSERVED_GRADIENT, /* as the optimizer gets it */
    SC_OBSERVED_SETTING,  /* of an optimizer, such as its learning rate */
    SC_OBSERVED_WEIGHT,   /* a parameter or buffer, after the update */
    SC_OBSERVED_FULL,     /* no tensor: the file has reached its limit */
    SC_OBSERVED_KINDS
} sc_observed_kind;

enum {
    SC_OBSERVED_OUTERMOST = 1, /* of a module call that is inside no other */
    SC_OBSERVED_NO_GRAD = 2,   /* of a pass that began with gradients off */
    SC_OBSERVED_BUFFER = 4,
    SC_OBSERVED_COMPUTED = 8,  /* an input that requires a gradient, and so is no data */
    SC_OBSERVED_CONSTANT = 16, /* a module's eps, which goes as a buffer of one value */
};

/* Of the values, whatever their dtype and layout. NaN and infinities count in the digest, and are 0 in the sums. */
typedef struct {
    uint64_t count, digest;
    uint64_t nans, infinities;
    double squares;
    /* Each value is added to one of these with a sign, both chosen by its index alone. The sketch is thus linear, and
     * the distance between two estimates that between their tensors; up to SC_SKETCH_SIZE values, it is exact. */
    double sketch[SC_SKETCH_SIZE];
} sc_observed_values;
SC_ASSERT_BYTES(sc_observed_values, 296);

/* Followed by `samples` floats, by its texts (module, tensor, class and dtype, each ended by a NUL), and by zeros up to
 * a multiple of 8 bytes. */
typedef struct {
    uint32_t bytes; /* with all that follows */
    uint32_t frame; /* a stack in the process's capture */
    int64_t at_ns;  /* it belongs to the step that holds this time */
    uint8_t kind, flags, dimensions;
    uint8_t dtype_bits;   /* of the significand; 0 for integers */
    uint8_t compute_bits; /* the same for autocast or TF32, if either has been seen; else 0 */
    uint8_t reserved;
    uint16_t samples; /* the first of an order that depends only on `count` */
    int64_t shape[SC_OBSERVED_MOST_DIMENSIONS];
    uint64_t generators[SC_OBSERVED_GENERATORS]; /* hashes of their states */
    sc_observed_values values;
} sc_observed_record;
SC_ASSERT_BYTES(sc_observed_record, 408);

#endif
