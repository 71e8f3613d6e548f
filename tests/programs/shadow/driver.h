#include <stddef.h>

/* What each set of operations defines. A step may do nothing, where its choice is not allowed. */
void prepare(void);
void step(void);
void probe(void);

/* How many regions are open. */
extern int depth;

int draw(int choices);
void done(const char *what);
/* Takes further steps within a region that has just begun. */
void inside(const char *what);

void answer(int device, const void *host, size_t bytes, int present, const void *address);
void ask(void *host, size_t bytes);
void ask_attached(void **slot);
int is_attached(void **slot);

/* One case of a switch: a step, named by its own text, that is taken only where `allowed`. */
#define STEP(allowed, name, ...) \
    case __COUNTER__:            \
        if (allowed) {           \
            __VA_ARGS__;         \
            done(name);          \
        }                        \
        break
#define CALL(allowed, ...) STEP(allowed, #__VA_ARGS__, __VA_ARGS__)
#define DIRECTIVE(allowed, ...) STEP(allowed, #__VA_ARGS__, _Pragma(#__VA_ARGS__))
#define KERNEL(allowed, ...) STEP(allowed, #__VA_ARGS__, _Pragma(#__VA_ARGS__){})
#define REGION(allowed, ...) STEP(allowed, "end", _Pragma(#__VA_ARGS__) inside(#__VA_ARGS__))
