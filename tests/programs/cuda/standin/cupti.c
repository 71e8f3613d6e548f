/* A stand-in for CUPTI that delivers the records a program scripts. It is compiled against NVIDIA's
   own cupti.h, so its signatures, constants and layouts are the real ones.

   CUPTI_TAKEN in the environment makes it behave as if another tool had subscribed. */
#include <cupti.h>
#include <stdlib.h>
#include <string.h>

typedef CUpti_ActivityUnifiedMemoryCounter3 Record;

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static int enabled, wanted[CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT];
static Record pending[256];
static size_t count;
static uint64_t now;

void script(CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t address, uint64_t value, uint32_t flags)
{
  if (enabled && wanted[kind])
    pending[count++] = (Record){.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, .counterKind = kind,
                                .address = address, .value = value, .flags = flags, .start = ++now};
}

CUptiResult cuptiGetTimestamp(uint64_t *time) { return *time = ++now, CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult result, const char **name) { return *name = "an error", CUPTI_SUCCESS; }
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) { return CUPTI_SUCCESS; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data)
{
  return getenv("CUPTI_TAKEN") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *configs, uint32_t number)
{
  for (uint32_t i = 0; i < number; i++) {
    if (configs[i].scope != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES)
      return CUPTI_ERROR_INVALID_PARAMETER;
    wanted[configs[i].kind] = configs[i].enable;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc take_back)
{
  return request = lend, complete = take_back, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
  enabled = kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
  return enabled ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

/* CUPTI promises no order, so the records go out backwards. */
CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
  uint8_t *buffer;
  size_t room, most, filled = 0;
  if (!count) return CUPTI_SUCCESS;
  request(&buffer, &room, &most);
  for (; count; filled += sizeof(Record)) memcpy(buffer + filled, &pending[--count], sizeof(Record));
  complete(NULL, 0, buffer, room, filled);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record)
{
  uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : buffer;
  if (next >= buffer + filled) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
  return *dropped = 0, CUPTI_SUCCESS;
}
