/* The main program for a file of scenes. It calls the one that its argument names. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
    void (*scene)(void) = argc > 1 ? (void (*)(void))dlsym(RTLD_DEFAULT, argv[1]) : NULL;
    if (!scene)
        return 2;
    scene();
    return 0;
}
