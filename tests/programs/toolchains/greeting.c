/* A library that speaks as it is loaded. */
#include <unistd.h>

__attribute__((constructor)) static void greet(void) { write(STDOUT_FILENO, "hello ", 6); }
