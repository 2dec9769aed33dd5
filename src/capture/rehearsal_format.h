/* What `check` logs of a rehearsal: records of type SC_RECORD_ACT in a process's capture, in the order of their making.
 *
 * Modules, parameters, optimizers and schedulers each count from 1. Loaders have the numbers of their facts. */
#ifndef SC_CAPTURE_REHEARSAL_FORMAT_H
#define SC_CAPTURE_REHEARSAL_FORMAT_H

#include "capture/format.h"

enum { SC_REHEARSAL_LOADERS = 64, SC_REHEARSAL_MOST_SUBJECTS = 1 << 18 };

/* Each comment gives the subject, and then the other members that are used. */
typedef enum {
    SC_ACT_MODULE,    /* `other` is its parent; the tail is its name and its class, each ended by a NUL */
    SC_ACT_PARAMETER, /* `other` is its module, or 0; `value` its size; `other_frame` made it; the tail is its name;
                       * `digest` is the first rank of those that have a replica */
    SC_ACT_OPTIMIZER, /* `other_frame` built it; the tail is its class */
    SC_ACT_HELD,      /* an optimizer; the tail is the numbers of its parameters, in 64 bits each */
    SC_ACT_SCHEDULER, /* `other` is its optimizer; `value` the steps of a cosine's half period, or 0; as an optimizer */

    SC_ACT_PASS,  /* a loader starts an epoch */
    SC_ACT_BATCH, /* a loader; `digest` is of the batch and `value` of its shuffled indices, or 0; the tail hashes each
                     sample */
    SC_ACT_PASS_END, /* a loader; or 0 where a framework has been told to end its epochs early */
    SC_ACT_SAMPLES,  /* a loader; `digest` names its dataset; `value` is how many it has; `other_frame` made its subset;
                        the tail has keys of some or all */
    /* A loader, or 0 in a worker: making the first batch of an epoch has moved a generator. `other` is which, `digest`
     * a hash of its state before, and `value` one of its state after. */
    SC_ACT_DRAW,

    SC_ACT_CALL, /* a module, outside any other; `digest` is of those inputs that owe nothing to a parameter, or 0 */
    SC_ACT_USE,  /* what has become of the last call without gradients */
    SC_ACT_RAN,  /* a module, the first time that it ran with gradients, and the first time without */
    /* A module that depends on its mode. `other` is the module whose `train` or `eval` last set that, `other_frame` the
     * call, and `digest` sc_course's `evaluated` by then. */
    SC_ACT_MODE,

    SC_ACT_BACKWARD,
    SC_ACT_BACKWARD_END,
    SC_ACT_CLEAR,    /* `zero_grad` */
    SC_ACT_CLIP,     /* `value` is the limit */
    SC_ACT_UNSCALE,  /* by a GradScaler; `value` is its scale */
    SC_ACT_STEP,     /* an optimizer has stepped; `value` is its highest learning rate, or NaN */
    SC_ACT_STATES,   /* of parameters, at the act before; the tail is sc_parameter_state records */
    SC_ACT_SCHEDULE, /* a scheduler has stepped */
    SC_ACT_EXCHANGE, /* ranks have exchanged more than a few values */
    SC_ACT_SAVE,
    SC_ACT_ORIGIN, /* of a NaN or infinity; `other` is its step; the tail is the operator and the autograd node */
} sc_act_kind;

enum {
    /* A parameter. */
    SC_ACT_IS_LOADED = 1 << 0,       /* from a checkpoint, or by copying a model */
    SC_ACT_IS_REPLICATED = 1 << 1,   /* by DistributedDataParallel */
    SC_ACT_IS_SHARDED = 1 << 2,      /* or is left to each rank on purpose */
    SC_ACT_MADE_IN_FORWARD = 1 << 3, /* so each call makes another */
    SC_ACT_MADE_LATE = 1 << 4,       /* after an optimizer */

    /* A scheduler. */
    SC_ACT_HAS_CALL = 1 << 0,      /* something in the user's source may step it */
    SC_ACT_HAS_LATE_CALL = 1 << 1, /* under a condition that may come true later */
    SC_ACT_SHARES_GROUPS = 1 << 2, /* its optimizer wraps another, or is wrapped by one */

    /* An epoch's end. */
    SC_ACT_IS_CUT = 1 << 0,

    /* Samples. */
    SC_ACT_BY_INDEX = 1 << 0, /* the keys are places in a dataset, and not of the values there */
    SC_ACT_ARE_RICH = 1 << 1, /* a sample has so many different values that two cannot be equal by chance */

    /* A call, a run and a mode. */
    SC_ACT_WITH_GRAD = 1 << 0,
    SC_ACT_IN_TRAIN_MODE = 1 << 1,
    /* A call. */
    SC_ACT_WAS_TRAINED = 1 << 2,   /* it has been called with gradients, in train mode */
    SC_ACT_IN_ROLLOUT = 1 << 3,    /* or in making a batch */
    SC_ACT_IN_EVALUATION = 1 << 4, /* of a framework's */
    SC_ACT_BYPASSES = 1 << 5,      /* the DistributedDataParallel that wraps it */
    SC_ACT_IS_UNSYNCED = 1 << 6,   /* under `no_sync` */
    /* A run. */
    SC_ACT_CARRIES_STATE = 1 << 2, /* a recurrent layer was given one */
    /* A mode. */
    SC_ACT_OF_STATISTICS = 1 << 2, /* and not of dropout */
    SC_ACT_IS_FUNCTION = 1 << 3,   /* a call of `dropout` inside the module */
    SC_ACT_IS_ON = 1 << 4,
    SC_ACT_BY_TRAIN = 1 << 5, /* the call that set it asked for train mode */
    SC_ACT_GETS_GRADIENT = 1 << 6,

    /* A use. */
    SC_ACT_IS_USED = 1 << 0,
    SC_ACT_IS_SCORED = 1 << 1, /* by a loss function, or by a comparison of two tensors */

    /* A backward pass and a step. */
    SC_ACT_IS_SCALED = 1 << 0,
    SC_ACT_NOT_FINITE = 1 << 1, /* the loss */
    SC_ACT_IS_SKIPPED = 1 << 2, /* by a GradScaler */

    /* An origin. */
    SC_ACT_IS_NAN = 1 << 0,
    SC_ACT_IN_BACKWARD = 1 << 1,
    SC_ACT_WAS_GIVEN = 1 << 2, /* to that operator, by something that was not seen */
    SC_ACT_FROM_MASK = 1 << 3, /* the operator was given an infinity that had been written on purpose */
};

typedef enum { SC_DRAWN_TORCH, SC_DRAWN_PYTHON, SC_DRAWN_NUMPY, SC_DRAWN_OWN /* and later */ } sc_drawn;

typedef struct {
    int64_t at_ns;
    uint32_t step; /* the one under way, from 1 */
    uint32_t frame;
    uint16_t kind, flags;
    uint32_t subject, other, other_frame;
    double value;
    uint64_t digest;
} sc_act_record;
SC_ASSERT_BYTES(sc_act_record, 48);

enum {
    SC_STATE_REQUIRES_GRAD = 1,
    SC_STATE_HAS_GRAD = 2,
    SC_STATE_HAS_WEIGHTS = 4, /* they were read */
};

/* The norms are infinite or NaN if a value is, and -1 if they were not read. */
typedef struct {
    uint32_t parameter, flags;
    uint32_t gradient_address; /* a hash of it */
    uint32_t weight_sum;       /* of their bits */
    float gradient_norm, weight_norm;
} sc_parameter_state;
SC_ASSERT_BYTES(sc_parameter_state, 24);

#endif
