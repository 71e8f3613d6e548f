/* Uses a library's `declare`d global, once the device is already at work. */
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    double warm = 0;
#pragma acc serial copy(warm)
    warm = 1;
    double (*level_on_device)(double) = dlsym(dlopen("./liblevel.so", RTLD_NOW), "level_on_device");
    printf("%g ", level_on_device(50));
    printf("%g\n", level_on_device(60));
}
