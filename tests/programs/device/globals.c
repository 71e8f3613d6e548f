/* Each `declare`d global has a copy of its own on each device. */
#include <openacc.h>
#include <stdio.h>

double created[4], copied[4] = {5, 6}, linked[4];
int resident;
#pragma acc declare create(created) copyin(copied) link(linked) device_resident(resident)

#pragma acc routine seq
static double total(void) { return created[0] + copied[0] + resident; }

#pragma acc routine seq
static void set(int value) { resident = created[0] = value; }

static double on_device(void) {
    double result;
#pragma acc serial copyout(result)
    result = total();
    return result;
}

int main(void) {
    created[0] = 100;
    copied[0] = 200;
#pragma acc serial
    set(0);
    printf("%g %g ", on_device(), created[0]);
#pragma acc update device(created[0:4])
    printf("%g ", on_device());
#pragma acc serial present(copied)
    copied[1] = 7;
    printf("%g ", copied[1]);
#pragma acc update self(copied[1:1])
    printf("%g %g ", copied[1], copied[0]);

    double result;
    linked[0] = 8;
    printf("%d ", acc_is_present(created, sizeof created));
#pragma acc data copyin(linked)
    {
        linked[0] = 9;
#pragma acc serial copyout(result)
        result = linked[0];
    }
    printf("%g ", result);

    acc_set_device_num(1, acc_device_not_host);
#pragma acc serial
    set(1);
    printf("%g\n", on_device());
}
