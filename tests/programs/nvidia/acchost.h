/* The interface of the stand-in for NVIDIA's libacchost, and macros that call it as compiled code does. */
#include <stddef.h>

enum { CREATE = 0x100, PRESENT = 0x200, IN = 0x400, OUT = 0x800, DYNAMIC = 0x20000, IMPLICIT = 0x20000000 };
enum { COPYIN = CREATE | PRESENT | IN, COPYOUT = CREATE | PRESENT | OUT, COPY = COPYIN | OUT };

struct dimension { long offset, stride, size, extent; };

long __pgi_uacc_dataonb(const char *file, const char *function, void **answer, void *host, void **slot,
                        long offset, int dims, struct dimension *shape, long element, void *descriptor,
                        long descriptor_size, long line, const char *name, void *type, long flags,
                        long async, int device);
long __pgi_uacc_dataoffb2(const char *file, const char *function, void **answer, void *host, void **slot,
                          long offset, int dims, struct dimension *shape, long element, void *descriptor,
                          long descriptor_size, long line, const char *name, long flags, long async,
                          int device);
long __pgi_uacc_datadowna(const char *file, const char *function, void *host, void **slot, long offset,
                          int dims, struct dimension *shape, long element, long line, const char *name,
                          long flags, long async);
void *acc_copyin(void *host, size_t bytes);
void acc_delete(void *host, size_t bytes);
void acc_wait(int queue);

/* What has no documented entry point. */
void standin_launch(const char *file, const char *function, int line);
void standin_fault(const char *file, const char *function, int line);
void standin_map_silently(void *host, size_t bytes, int line, const char *name);
extern int standin_passes_base, standin_is_managed, standin_waits;

#define SECTION(first, count) (&(struct dimension){first, 1, count, count})
#define START(array, first) (standin_passes_base ? (array) : (array) + (first))
#define ON(name, array, first, count, flags)                                                         \
  __pgi_uacc_dataonb(__FILE__, __func__, &(void *){0}, START(array, first), 0, 0, 1,                 \
                     SECTION(first, count), sizeof *(array), 0, 0, __LINE__, name, 0, flags, -1, 1)
#define OFF(name, array, first, count, flags)                                                        \
  __pgi_uacc_dataoffb2(__FILE__, __func__, &(void *){0}, START(array, first), 0, 0, 1,               \
                       SECTION(first, count), sizeof *(array), 0, 0, __LINE__, name, flags, -1, 1)
#define UPDATE_SELF(name, array, count)                                                              \
  __pgi_uacc_datadowna(__FILE__, __func__, array, 0, 0, 1, SECTION(0, count), sizeof *(array),       \
                       -__LINE__, name, 0, -1)
#define KERNEL() standin_launch(__FILE__, __func__, __LINE__)
