/* Walks the records of one segment, finished or cut short by a crash. */
#ifndef SC_CAPTURE_READER_H
#define SC_CAPTURE_READER_H

#include "base/file.h"
#include "capture/format.h"

typedef struct {
    sc_segment_header header;
    sc_bytes content;
    size_t offset; /* just past the last whole record that was read */
    bool cut;      /* the walk ended at something other than the end of what was written */
} sc_reader;

/* Borrows from the reader's content. */
typedef struct {
    uint32_t type;
    const char *payload;
    size_t bytes;
} sc_record;

/* A torn header, or the zeros that a power cut leaves, is no error: it gives no records, and `cut`. Another kind of
 * file, or a newer format, is one. */
SC_MUST_USE sc_status sc_reader_open(sc_reader *reader, sc_bytes content, const char *name, sc_error *err);
SC_MUST_USE sc_status sc_reader_open_file(sc_arena *arena, sc_reader *reader, const char *path, sc_error *err);

bool sc_reader_next(sc_reader *reader, sc_record *record);

/* Copies the fixed part, with zeros for any fields that the writer did not have, and returns the rest. */
sc_bytes sc_record_take(const sc_record *record, void *fixed, size_t fixed_bytes);

/* Gives back the unused room at the end of a segment whose writer is gone. */
bool sc_reader_trim(const char *path);

/* Gives back the unused room at the end of every segment in a folder. No writer may be left. */
void sc_reader_trim_folder(const char *folder);

#endif
