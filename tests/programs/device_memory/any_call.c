/* Gives a buffer to each function that calls.h lists. With -DLIBRARY it is a stand-in for MPI, in which
   each adds 1 to the buffer: first by its own code, and then through another process, as with CMA. */
#define _GNU_SOURCE
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 4096 };

#ifdef LIBRARY
static int owner, orders[2], answers[2];

__attribute__((constructor)) static void start_peer(void) {
    owner = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    assert(pipe(orders) == 0 && pipe(answers) == 0);
    if (fork() != 0)
        return;
    close(orders[1]);
    for (double *element, value; read(orders[0], &element, sizeof element) > 0;) {
        struct iovec local = {&value, 8}, remote = {element, 8};
        char done = process_vm_readv(owner, &local, 1, &remote, 1, 0) == 8;
        value += 1;
        done &= process_vm_writev(owner, &local, 1, &remote, 1, 0) == 8;
        assert(write(answers[1], &done, 1) == 1);
    }
    _exit(0);
}

static void communicate(double *buffer) {
    double *element = buffer + N / 2;
    char done;
    assert(write(orders[1], &element, sizeof element) > 0 && read(answers[0], &done, 1) == 1 && done);
    buffer[N / 4] += 1;
}

#define CALL(name) void name(double *buffer) { communicate(buffer); }
#include "calls.h"
#else
#define CALL(name) void name(double *);
#include "calls.h"
#undef CALL
#define CALL(name) name,
static void (*const calls[])(double *) = {
#include "calls.h"
};

int main(void) {
    double *buffer = calloc(N, sizeof *buffer);
#pragma acc data copy(buffer[0:N])
    for (size_t call = 0; call < sizeof calls / sizeof *calls; call++) {
#pragma acc parallel loop present(buffer[0:N])
        for (int i = 0; i < N; i++)
            buffer[i] += 1;
#pragma acc host_data use_device(buffer)
        calls[call](buffer);
    }
    printf("%g %g %g\n", buffer[0], buffer[N / 4], buffer[N / 2]);
}
#endif
