/* Counts a program's allocations and copies with CUPTI's activity records, which come from inside
   the driver and owe nothing to interception. The driver loads it through CUDA_INJECTION64_PATH,
   and it writes its totals to the file that ORACLE_OUTPUT names. */
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 8 << 20 };

static struct tally {
  unsigned long long count, bytes;
} allocations, uploads, downloads, device_copies;

static void add(struct tally *tally, uint64_t bytes)
{
  __atomic_fetch_add(&tally->count, 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&tally->bytes, bytes, __ATOMIC_RELAXED);
}

static void count(const CUpti_Activity *record)
{
  /* Later versions of these records only add fields. */
  const CUpti_ActivityMemcpy5 *copy = (const void *)record;
  const CUpti_ActivityMemory3 *memory = (const void *)record;
  if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    if (copy->copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD) add(&uploads, copy->bytes);
    if (copy->copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) add(&downloads, copy->bytes);
    if (copy->copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD) add(&device_copies, copy->bytes);
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY2 &&
             memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION &&
             memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) {
    add(&allocations, memory->bytes);
  }
}

static void lend(uint8_t **buffer, size_t *bytes, size_t *most_records)
{
  *buffer = malloc(*bytes = BUFFER_BYTES);
  *most_records = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t filled)
{
  CUpti_Activity *record = NULL;
  while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) count(record);
  free(buffer);
}

static void finish(void)
{
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  FILE *output = fopen(getenv("ORACLE_OUTPUT"), "w");
  if (!output) return;
#define SHOW(before, tally) \
  fprintf(output, before "\"" #tally "\": {\"count\": %llu, \"bytes\": %llu}", tally.count, tally.bytes)
  SHOW("{", allocations), SHOW(", ", uploads), SHOW(", ", downloads), SHOW(", ", device_copies);
  fputs("}\n", output);
  fclose(output);
}

int InitializeInjection(void)
{
  atexit(finish);
  return cuptiActivityRegisterCallbacks(lend, take_back) == CUPTI_SUCCESS &&
         cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) == CUPTI_SUCCESS &&
         cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2) == CUPTI_SUCCESS;
}
