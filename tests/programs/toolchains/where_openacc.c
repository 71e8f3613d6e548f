/* Asks OpenACC where it runs, in a kernel and on the host. */
#include <openacc.h>
#include <stdio.h>

/* Under a name of its own, so that no compiler answers in the runtime's place. */
#pragma acc routine seq
int on_device(acc_device_t) __asm__("acc_on_device");

int main(void) {
    int host, other, nvidia, radeon;
#pragma acc serial copyout(host, other, nvidia, radeon)
    {
        host = on_device(acc_device_host), other = on_device(acc_device_not_host);
        nvidia = on_device(acc_device_nvidia), radeon = on_device(acc_device_radeon);
    }
    printf("%d %d %d %d, %d\n", host, other, nvidia, radeon, on_device(acc_device_host));
}
