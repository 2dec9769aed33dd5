/* One thing worth changing: what was seen, where, and what to do about it. */
#ifndef SC_DOCUMENT_FINDING_H
#define SC_DOCUMENT_FINDING_H

#include "base/json.h"

typedef enum { SC_BASIS_MEASURED, SC_BASIS_PRIOR } sc_basis;
typedef enum { SC_RISK_NONE, SC_RISK_LOW, SC_RISK_MEDIUM, SC_RISK_HIGH } sc_risk;

/* A line of the user's own code. */
typedef struct {
    const char *file; /* absolute */
    int line;
    const char *function;
    const char *source; /* trimmed; NULL if the file could not be read */
    double share;       /* of wall time; NaN for a setting, or for a caller that is given as context */
    const char *inside; /* the library function that the time was mostly spent in, or NULL */
    const char *part;   /* "ColorJitter", if a library handed the work to that; else NULL */
    bool builds_part;   /* the line built it */
} sc_place;

typedef SC_VECTOR(sc_place) sc_places;

/* A call that copies the batch to the device, and waits. */
typedef struct {
    const char *file;
    int last_line, end_column;
    bool is_in_loop; /* and not in a helper, which might copy the other way too */
} sc_batch_copy;

/* One of the user's functions that was running when a model was called, and its names for things. */
typedef struct {
    const char *file;
    int line;
    const char *model;     /* "net" or "self.net"; NULL if it has none */
    sc_strings optimizers; /* empty unless it has a name for each */
} sc_model_scope;

typedef struct {
    SC_VECTOR(sc_model_scope) scopes; /* the innermost first */
    int64_t tensors, idle_tensors;    /* that require a gradient, and those of them that no optimizer holds */
} sc_model_variables;

typedef enum {
    SC_UNFUSED_BY_HAND,
    SC_UNFUSED_NEED_WEIGHTS,
    SC_UNFUSED_EAGER, /* Hugging Face's */
    SC_UNFUSED_IN_LIBRARY,
    SC_UNFUSED_FALLBACK, /* `scaled_dot_product_attention` itself */
} sc_unfused_cause;

typedef struct {
    const char *file;
    int line, dimensions; /* of the softmax */
    sc_unfused_cause cause;
} sc_attention_site;

/* One of the user's lines, with the operators that ran on it or in what it called. */
typedef struct {
    const char *file;
    int line;
    size_t caller;  /* the line that called its function, counted from 1; or 0 */
    double seconds; /* of those operators that the finding is about */
    bool has_marked, has_others;
    bool has_effects; /* one draws random numbers, or writes to a tensor that was there before */
} sc_working_line;

/* What a remedy needs to know besides the line. Each rule fills in its own part, and the rest stays zero. */
typedef struct {
    struct {
        const char *file; /* where the training DataLoader is built; may be NULL */
        int line, workers, suggested_workers;
        bool is_iterable, is_on_device;
        SC_VECTOR(sc_batch_copy) copies;
    } loader;
    struct {
        bool is_adamw, suggests_fused; /* or else `foreach` */
    } optimizer;
    int suggested_threads;
    bool is_anomaly_detection, is_forced_collection, suggests_bfloat16, has_chosen_full_precision;
    SC_VECTOR(sc_model_variables) models; /* each module that the script calls */
    struct {
        sc_strings files; /* the user's that ran */
        SC_VECTOR(sc_attention_site) attention;
        SC_VECTOR(sc_working_line) lines;
        const char *obstacle; /* what the steps showed that rules an edit out; may be NULL */
    } graph;
    struct {
        sc_places evaluation; /* its calls, from the one that starts it inwards */
        sc_strings holders;
        struct {
            const char *name, *type; /* the name may be a pattern; both NULL if none is worth checkpointing */
            sc_place forward;        /* its file is NULL in a library */
            bool has_switch, keeps_statistics;
        } block;
        sc_place optimizer;
    } memory;
} sc_remedy_facts;

enum { SC_MOST_CLAIMS = 16 };

typedef struct {
    const char *id, *title;
    sc_basis basis;
    double score; /* when measured, the share of wall time */
    const char *evidence;
    sc_json numbers; /* for the reader of the JSON; never read back */
    sc_remedy_facts facts;
    sc_places where; /* most costly first */
    const char *suggestion, *expected_effect;
    sc_risk risk;
    const char *risk_note;
    sc_strings tags;
    bool score_is_of_memory; /* the score is a share of the peak, not of wall time */

    const struct sc_rule *rule;   /* that found it; may be NULL */
    double claim[SC_MOST_CLAIMS]; /* its score by phase, so that no time is counted twice */
    bool is_about_time;           /* time was claimed for it, however little */
    size_t rank;                  /* of a finding about traces: the index of the one that it speaks of */
    bool tells_host;              /* its evidence gives the host's time, as well as what the device lost */
    bool tells_rate;              /* its evidence says every how many steps */
} sc_finding;

typedef SC_VECTOR(sc_finding) sc_findings;

const char *sc_basis_name(sc_basis basis);
const char *sc_risk_name(sc_risk risk);

bool sc_place_is_same(const sc_place *a, const sc_place *b);

/* "train.py:12". */
const char *sc_place_say(sc_arena *arena, const sc_place *place);

/* "at train.py:12", or "in `ColorJitter`, built at train.py:12". */
const char *sc_place_say_where(sc_arena *arena, const sc_place *place);

/* Returns the object that it added to the array. */
sc_json sc_place_add_json(sc_json list, const sc_place *place);

void sc_places_add_json(sc_json to, const char *key, const sc_places *places);
void sc_findings_add_json(sc_json to, const char *key, const sc_findings *findings);

#endif
