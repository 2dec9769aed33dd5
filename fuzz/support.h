/* What the fuzz targets share. */
#ifndef SC_FUZZ_SUPPORT_H
#define SC_FUZZ_SUPPORT_H

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "document/document.h"

/* Each target defines this. It may refuse `input`, but must not crash, hang, leak or break a promise. */
void fuzz_one(sc_arena *arena, sc_bytes input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void fuzz_broken(const char *promise, const char *file, int line);
#define PROMISE(condition) ((condition) ? (void)0 : fuzz_broken(#condition, __FILE__, __LINE__))

/* A folder for this input alone. */
const char *fuzz_folder(sc_arena *arena);

/* Both write a file below that folder, and give its path. */
const char *fuzz_write(sc_arena *arena, const char *name, sc_bytes content);
const char *fuzz_write_text(sc_arena *arena, const char *name, const char *text);

/* Makes `name` a link to `target`. Both are below that folder. */
void fuzz_link(sc_arena *arena, const char *name, const char *target);

/* Renders the answer for a run directory below that folder. False if it is refused. */
bool fuzz_answer(sc_arena *arena, const char *run);

sc_text fuzz_new_capture(sc_arena *arena, int pid);
void fuzz_add_record(sc_text *capture, uint32_t type, const void *payload, size_t bytes);

/* A part that does not open with the magic is a list of records, each starting with its type and ended by "\n--\n":
 * those stay whole when the fuzzer changes their length. */
sc_bytes fuzz_capture(sc_arena *arena, sc_bytes part, int pid);

sc_bytes fuzz_gzip(sc_arena *arena, sc_bytes content);

/* Cuts the input at each line that is "----", so that it can stand for several files. At most `most` parts. */
size_t fuzz_split(sc_arena *arena, sc_bytes input, sc_bytes *parts, size_t most);

/* `text`, which must be strict JSON. */
yyjson_val *fuzz_json(sc_arena *arena, const char *text);

/* Writes an answer as JSON, and often in every other form too, and checks that the input's text stayed text. */
void fuzz_render(sc_json json, const sc_document *document);

#endif
