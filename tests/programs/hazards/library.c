#include "work.h"

void library_work(void) { work(2); }
