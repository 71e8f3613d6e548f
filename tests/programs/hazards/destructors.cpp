// Directives in constructors and destructors, at exit, and on the way out of an exception.
#include "work.h"
#include <thread>

struct Worker {
  Worker() { work(1); }
  ~Worker() { work(1); }
};

static thread_local Worker per_thread;
static struct Early {
  Early() { work(1); }
} early;

int main()
{
  std::thread([] { (void)&per_thread; }).join();
  try {
    Worker unwound;
    throw 1;
  } catch (int) {
    say("caught");
  }
  atexit([] { work(1); });
}
