/* The recorder's way to the glue's DeviceEvents. */
#ifndef SC_EXTENSION_DEVICE_EVENTS_H
#define SC_EXTENSION_DEVICE_EVENTS_H

#include "extension/extension.h"

/* Keeps `device_events` for good, and has the recorder time the device from the next step on. */
void sc_device_events_use(PyObject *device_events, bool reading_waits);

/* For sc_language. */
int sc_device_events_look(bool records, bool follows, bool reads, double *elapsed_ms, size_t most);
double sc_device_events_utilisation(void);

#endif
