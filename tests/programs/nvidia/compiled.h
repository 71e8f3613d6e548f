/* Calls NVIDIA's runtime as the code that its compilers generate does, for programs that gcc builds.
   A directive is a start, a call for each item, and a done: DATA(ON(COPYIN, "u", u, 0, 100)). */
#include <stddef.h>
#include <stdlib.h>

enum {
  CREATE = 0x100, PRESENT = 0x200, IN = 0x400, OUT = 0x800, FINALIZE = 0x4000, IF_PRESENT = 0x8000,
  DYNAMIC = 0x20000, MEMBER = 0x80000, NO_CREATE = PRESENT | 0x10000000, IMPLICIT = 0x20000000,
  ALLOCATE = CREATE | PRESENT, COPYIN = ALLOCATE | IN, COPYOUT = ALLOCATE | OUT, COPY = COPYIN | OUT,
};
enum { PARALLEL = 0, DATA_REGION = 3, ENTER = 4, EXIT = 5, NVIDIA = 4, SYNCHRONOUS = -1 };

/* In elements. A stride of -1 means that the dimension before it is reached through pointers. */
struct dimension { long offset, stride, size, extent; };

#define PLACE const char *file, const char *function
#define BRACKET PLACE, long line, long last, long function_first, long function_last, long queue, int *device, int *saved
void __pgi_uacc_dataenterstart2(BRACKET, int construct), __pgi_uacc_dataexitstart2(BRACKET, int construct);
void __pgi_uacc_computestart2(BRACKET, int construct), __pgi_uacc_computedone(long queue, int *device, int saved);
void __pgi_uacc_dataenterdone(long queue, int *device, int saved, int mode);
void __pgi_uacc_dataexitdone(long queue, int *device, int saved, int mode);
void __pgi_uacc_upstart(PLACE, long line, long function_first, long function_last, long queue, int *device, int *saved);
void __pgi_uacc_updone(PLACE, long line, long queue, int *device, int saved);
#define ITEM PLACE, void **answer, void *host, void *slot, long offset, int dims, struct dimension *shape, \
             long element, void *descriptor, long descriptor_size, long line, const char *name
void __pgi_uacc_dataonb(ITEM, void *type, long flags, long queue, int device);
void __pgi_uacc_dataoffb2(ITEM, long flags, long queue, int device);
#define UPDATED PLACE, void *answer, void *host, long offset, int dims, struct dimension *shape, long element, \
                long line, const char *name, long flags, long queue, int device
void __pgi_uacc_dataupa(UPDATED), __pgi_uacc_datadowna(UPDATED);
void __pgi_uacc_wait(PLACE, long line, long queue, int device);
void *__pgi_uacc_get_deviceptr(void *host, long flags);
void *__pgi_uacc_mirror_alloc(size_t count, size_t element, long line, const char *name, void *host, int device);
void *__pgi_uacc_mirror_allocd(size_t count, size_t element, void *descriptor, long descriptor_size, void *slot,
                               long line, const char *name, void *host, int device, void *type);
void __pgi_uacc_mirror_dealloc(void *mirror, long line, const char *name, int device);
void __pgi_uacc_mirror_deallocb(void *mirror, void *descriptor, long descriptor_size, long line, const char *name, int device);
void __pgi_uacc_register_static(void *host, size_t bytes, const char *name, int flags);
void __pgi_uacc_set_link_acc(void), __pgi_uacc_set_link_cuda(void), __pgi_uacc_set_managed(void);
void *__pgi_man_malloc(size_t bytes);

void *acc_copyin(void *, size_t), *acc_create(void *, size_t), *acc_malloc(size_t), *acc_deviceptr(void *);
void *acc_copyin_async(void *, size_t, long), acc_copyout(void *, size_t), acc_delete(void *, size_t);
void acc_update_device(void *, size_t), acc_update_self(void *, size_t), acc_update_self_async(void *, size_t, long);
void acc_map_data(void *, void *, size_t), acc_unmap_data(void *), acc_free(void *), acc_attach(void *), acc_detach(void *);
void acc_memcpy_to_device(void *, void *, size_t), acc_memcpy_from_device(void *, void *, size_t);
void acc_wait(long), acc_wait_all(void), acc_set_device_num(int, int), acc_set_device_type(int), acc_shutdown(int);
void acc_present_dump(void), acc_present_dump_all(void), acc_attach_dump(void);
int acc_is_present(void *, size_t), acc_async_test(long), acc_get_device_num(int);

static void start_up(void) {
  __pgi_uacc_set_link_acc();
  __pgi_uacc_set_link_cuda();
}

/* The queue of the directives that follow. */
static __thread long queue = SYNCHRONOUS;

#define HERE __FILE__, __func__
#define BETWEEN(start, done, construct, items)                                                   \
  do {                                                                                           \
    int device = 0, saved = 0;                                                                   \
    start(HERE, __LINE__, __LINE__, 1, 1, queue, &device, &saved, construct);                    \
    items;                                                                                       \
    done(queue, &device, saved, construct == ENTER || construct == EXIT);                        \
  } while (0)
#define ENTRY(construct, items) BETWEEN(__pgi_uacc_dataenterstart2, __pgi_uacc_dataenterdone, construct, items)
#define LEAVING(construct, items) BETWEEN(__pgi_uacc_dataexitstart2, __pgi_uacc_dataexitdone, construct, items)
#define DATA(items) ENTRY(DATA_REGION, items)
#define END_DATA(items) LEAVING(DATA_REGION, items)
#define ENTER_DATA(items) ENTRY(ENTER, items)
#define EXIT_DATA(items) LEAVING(EXIT, items)
/* A compute construct, without the launch itself. */
#define COMPUTE(body)                                                                            \
  do {                                                                                           \
    int device = 0, saved = 0;                                                                   \
    __pgi_uacc_computestart2(HERE, __LINE__, __LINE__, 1, 1, queue, &device, &saved, PARALLEL);  \
    body;                                                                                        \
    __pgi_uacc_computedone(queue, &device, saved);                                               \
  } while (0)
#define KERNEL(on, body, off) do { ENTRY(PARALLEL, on); COMPUTE(body); LEAVING(PARALLEL, off); } while (0)
#define UPDATE(items)                                                                            \
  do {                                                                                           \
    int device = 0, saved = 0;                                                                   \
    __pgi_uacc_upstart(HERE, __LINE__, 1, 1, queue, &device, &saved);                            \
    items;                                                                                       \
    __pgi_uacc_updone(HERE, __LINE__, queue, &device, saved);                                    \
  } while (0)
#define WAIT(queue) __pgi_uacc_wait(HERE, __LINE__, queue, 0)

#define SHAPE(...) sizeof (struct dimension[]){__VA_ARGS__} / sizeof(struct dimension), (struct dimension[]){__VA_ARGS__}
#define RANGE(first, count) SHAPE({first, 1, count, -1})
#define ON_SHAPE(flags, name, host, slot, descriptor, size, element, ...)                        \
  __pgi_uacc_dataonb(HERE, &(void *){0}, host, slot, 0, __VA_ARGS__, element, descriptor, size, __LINE__, name, 0, flags, queue, device)
#define OFF_SHAPE(flags, name, host, slot, descriptor, size, element, ...)                       \
  __pgi_uacc_dataoffb2(HERE, &(void *){0}, host, slot, 0, __VA_ARGS__, element, descriptor, size, __LINE__, name, flags, queue, device)
#define ON(flags, name, array, first, count) ON_SHAPE(flags, name, array, 0, 0, 0, sizeof *(array), RANGE(first, count))
#define OFF(flags, name, array, first, count) OFF_SHAPE(flags, name, array, 0, 0, 0, sizeof *(array), RANGE(first, count))
#define MOVE(call, flags, name, array, ...) call(HERE, 0, array, 0, __VA_ARGS__, sizeof *(array), -__LINE__, name, flags, queue, device)
#define TO_DEVICE(name, array, first, count) MOVE(__pgi_uacc_dataupa, IN, name, array, RANGE(first, count))
#define TO_HOST(name, array, first, count) MOVE(__pgi_uacc_datadowna, OUT, name, array, RANGE(first, count))
