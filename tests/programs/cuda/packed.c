/* libgomp packs a region's variables into one allocation, which outlives all but the last. */
#include <openacc.h>

static double salt[2000] = {35.5}, heat[3000], depth[1000];

int main(void)
{
#pragma acc data copyin(salt, heat, depth)
  {
#pragma acc enter data copyin(salt, depth)
  }
  acc_free(acc_malloc(9000));
  salt[0] += 1;
#pragma acc update self(depth) /* the last directive */
#pragma acc exit data delete(salt, depth)
  acc_shutdown(acc_device_nvidia);
  return 0;
}
