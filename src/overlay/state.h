/* A process's link to its overlay folder: the settings and the shared filter. */
#ifndef SC_OVERLAY_STATE_H
#define SC_OVERLAY_STATE_H

#include "launch/bounded/overlay_layout.h"
#include "overlay/kernel.h"

/* Is the overlay switched on? The other functions may be called only once this has said yes. */
bool sc_state_active(void);

/* Reads the variables again. The process must have one thread. */
void sc_state_move(void);

/* Switches it off for the calling thread, and on again. */
void sc_state_suspend(bool suspend);

const char *sc_state_folder(void);

/* Opens a file in that folder. */
int sc_state_open(const char *name, int flags);

/* Is this the folder that holds the overlay's? */
bool sc_state_is_parent(const struct stat *status);

/* The "NAME=value" entries that a child needs. */
const char *sc_state_folder_entry(void);
const char *sc_state_pass_entry(void);

/* NULL if it could not be mapped. Every path then needs a full look, and no change can be diverted. */
sc_overlay_filter *sc_state_filter(void);

/* False only if the overlay certainly has nothing for this name or inode. */
bool sc_state_may_have_name(const char *name, size_t length);
bool sc_state_may_have_inode(ino_t inode);

/* Only while the lock is held, and before the change becomes visible. */
void sc_state_mark_name(const char *name);
void sc_state_mark_inode(ino_t inode);
void sc_state_mark_relinked(void);

/* Has the first training step begun? */
bool sc_state_started(void);

/* Is the canonical `path` in a place that the overlay leaves alone? */
bool sc_state_passes(const char *path);

/* "<folder>/<part>/<key>". */
int sc_state_path(char out[PATH_MAX], const char *part, sc_overlay_key key);

#endif
