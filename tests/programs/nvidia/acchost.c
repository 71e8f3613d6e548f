/* A stand-in for NVIDIA's OpenACC runtime, written to what public logs and back traces show of it:
   a present table with two counts, the profiling interface, and the text of its failures. */
#include "acchost.h"
#include <acc_prof.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct row { char *host, *device; long bytes, line; int structured, dynamic; const char *name; } table[64];
static int rows;
static acc_prof_callback callbacks[acc_ev_last];
static struct place { const char *file, *function; long line; } here;
int standin_passes_base, standin_is_managed, standin_waits;

static void subscribe(acc_event_t event, acc_prof_callback callback, acc_register_t how) {
  callbacks[event] = callback;
}

__attribute__((constructor)) static void load_tool(void) {
  void *tool = getenv("ACC_PROFLIB") && !getenv("STANDIN_NO_PROFILING") ? dlopen(getenv("ACC_PROFLIB"), RTLD_LAZY) : 0;
  __typeof__(&acc_register_library) introduce = tool ? dlsym(tool, "acc_register_library") : 0;
  if (introduce) introduce(subscribe, subscribe, 0);
}

static void report(acc_event_t event, struct row *row, char *host, long bytes, const char *name) {
  acc_prof_info info = {event, sizeof info, 201711, 4, 0, 1, -1, -1, here.file, here.function, here.line};
  acc_event_info details = {.data_event = {event, sizeof details.data_event, 12345, 0, 0, name, bytes, host}};
  if (row) details.data_event.device_ptr = row->device + (host - row->host);
  if (callbacks[event]) callbacks[event](&info, &details, 0);
}

static void dump(void) {
  fprintf(stderr, "Present table dump for device[%d]: NVIDIA Tesla GPU 0, compute capability %.1f, threadid=1\n", 1, 9.0);
  for (struct row *row = table; row < table + rows; row++)
    fprintf(stderr, "host:%p device:%p size:%ld presentcount:%d+%d line:%ld name:%s\n", row->host, row->device,
            row->bytes, row->structured, row->dynamic, row->line, row->name);
}

static void give_up(void) {
  fprintf(stderr, " file:%s %s line:%ld\n", here.file, here.function, here.line);
  exit(1);
}

static struct row *find(char *host, long bytes, const char *name) {
  for (struct row *row = table; row < table + rows; row++) {
    if (row->host <= host && host + bytes <= row->host + row->bytes) return row;
    if (host >= row->host + row->bytes || host + bytes <= row->host) continue;
    fprintf(stderr, "%s lives at %p size %ld partially present\n", name, host, bytes);
    dump();
    fprintf(stderr, "FATAL ERROR: variable in data clause is partially present on the device: name=%s\n", name);
    give_up();
  }
  return 0;
}

static struct row *add(char *host, long bytes, long line, const char *name) {
  table[rows] = (struct row){host, malloc(bytes), bytes, line, 0, 0, name};
  return &table[rows++];
}

void standin_map_silently(void *host, size_t bytes, int line, const char *name) {
  add(host, bytes, line, name)->dynamic = 1;
}

static void *on(char *host, long count, long element, const char *name, long flags) {
  long bytes = count * element;
  if (standin_is_managed) return host;
  struct row *row = find(host, bytes, name);
  if (!row && !(flags & CREATE)) {
    fprintf(stderr, "hostptr=%p,stride=1,size=%ld,eltsize=%ld,name=%s,flags=%#lx=present%s,async=-1,threadid=1\n",
            host, count, element, name, flags, flags & IMPLICIT ? "+implicit" : "");
    dump();
    fprintf(stderr, "FATAL ERROR: data in PRESENT clause was not found on device %d: name=%s host:%p\n", 1, name, host);
    give_up();
  }
  if (!row) {
    report(acc_ev_create, row = add(host, bytes, here.line, name), host, bytes, 0);
    if (flags & IN) {
      report(acc_ev_enqueue_upload_start, row, host, bytes, name);
      memcpy(row->device, host, bytes);
    }
  }
  ++*(flags & DYNAMIC ? &row->dynamic : &row->structured);
  return row->device + (host - row->host);
}

static void off(char *host, long bytes, const char *name, long flags) {
  struct row *row = find(host, bytes, name);
  if (!row) return;
  --*(flags & DYNAMIC ? &row->dynamic : &row->structured);
  if (row->structured || row->dynamic) return;
  if (flags & OUT) report(acc_ev_enqueue_download_start, row, host, bytes, name);
  report(acc_ev_delete, row, row->host, row->bytes, 0);
  free(row->device);
  *row = table[--rows];
}

static char *start(char *host, struct dimension *shape, long element) {
  return standin_passes_base ? host + shape->offset * element : host;
}

long __pgi_uacc_dataonb(const char *file, const char *function, void **answer, void *host, void **slot,
                        long offset, int dims, struct dimension *shape, long element, void *descriptor,
                        long descriptor_size, long line, const char *name, void *type, long flags,
                        long async, int device) {
  here = (struct place){file, function, line};
  /* A later version might put anything in the place of a name. */
  *answer = on(start(host, shape, element), shape->size, element, (size_t)name < 4096 ? "(null)" : name, flags);
  return async + 100 * device;
}

long __pgi_uacc_dataoffb2(const char *file, const char *function, void **answer, void *host, void **slot,
                          long offset, int dims, struct dimension *shape, long element, void *descriptor,
                          long descriptor_size, long line, const char *name, long flags, long async,
                          int device) {
  here = (struct place){file, function, line};
  off(start(host, shape, element), shape->size * element, name, flags);
  return 0;
}

long __pgi_uacc_datadowna(const char *file, const char *function, void *host, void **slot, long offset,
                          int dims, struct dimension *shape, long element, long line, const char *name,
                          long flags, long async) {
  here = (struct place){file, function, -line};
  struct row *row = find(host, shape->size * element, name);
  if (!row) {
    fprintf(stderr, "FATAL ERROR: data in update host clause was not found on device %d: name=%s\n", 1, name);
    exit(1);
  }
  report(acc_ev_enqueue_download_start, row, host, shape->size * element, name);
  return 0;
}

void *acc_copyin(void *host, size_t bytes) {
  here = (struct place){0};
  return on(host, bytes, 1, "(null)", COPYIN | DYNAMIC);
}

void acc_delete(void *host, size_t bytes) { off(host, bytes, "(null)", DYNAMIC); }

void acc_wait(int queue) { standin_waits += queue; }

void standin_launch(const char *file, const char *function, int line) {
  here = (struct place){file, function, line};
  report(acc_ev_compute_construct_start, 0, 0, 0, 0);
  report(acc_ev_enqueue_launch_start, 0, 0, 0, 0);
  report(acc_ev_compute_construct_end, 0, 0, 0, 0);
}

void standin_fault(const char *file, const char *function, int line) {
  fprintf(stderr, "Failing in Thread:%d\n", 1);
  fprintf(stderr, "Accelerator Fatal Error: call to %s returned error %d: Illegal address during kernel execution\n",
          "cuStreamSynchronize", 700);
  fprintf(stderr, " File: %s\n Function: %s:1\n Line: %d\n", file, function, line);
  exit(1);
}
