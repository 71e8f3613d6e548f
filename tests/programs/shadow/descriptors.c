/* Fortran cannot take a descriptor's address, but passes it to these. */
#include "driver.h"

void ask_allocatable_(void *descriptor) { ask(descriptor, sizeof descriptor); }

void ask_pointer_(void *descriptor) { ask(descriptor, sizeof descriptor); }
