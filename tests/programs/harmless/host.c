/* Correct host code that would trip over watched memory. Each scene works on arrays of every
   storage, while a kernel's results make their host copies stale. */
#define _GNU_SOURCE
#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 8192, BYTES = N * sizeof(double) };

static double input[N];

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}
#define REQUIRE(claim) require(claim, #claim)

static void set_on_device(double *u) {
#pragma acc parallel loop present(u[0:N])
    for (int i = 0; i < N; i++)
        u[i] = 7;
}

static double sum_on_device(double *u) {
    double sum = 0;
#pragma acc parallel loop present(u[0:N]) reduction(+: sum)
    for (int i = 0; i < N; i++)
        sum += u[i];
    return sum;
}

/* `refill` overwrites the whole of a stale host copy with `input`. */
static void with_stale(void (*refill)(double *)) {
    static double in_data[N];
    double on_stack[N], *arrays[] = {malloc(BYTES), aligned_alloc(4096, BYTES), in_data, on_stack};
    for (int i = 0; i < N; i++)
        input[i] = i;
    for (int which = 0; which < 4; which++) {
        double *u = arrays[which];
#pragma acc data copyin(u[0:N])
        {
            set_on_device(u);
            refill(u);
#pragma acc update device(u[0:N])
            printf("%.0f\n", sum_on_device(u));
        }
    }
}

#define SCENE(name) \
    static void name##_refill(double *); \
    void name(void) { with_stale(name##_refill); } \
    static void name##_refill(double *u)

static int input_file(void) {
    int file = memfd_create("input", 0);
    REQUIRE(write(file, input, BYTES) == BYTES && lseek(file, 0, SEEK_SET) == 0);
    return file;
}

SCENE(plain_read) { REQUIRE(read(input_file(), u, BYTES) == BYTES); }

SCENE(positioned_read) { REQUIRE(pread(input_file(), u, BYTES, 0) == BYTES); }

SCENE(buffered_read) { REQUIRE(fread(u, 1, BYTES, fdopen(input_file(), "r")) == BYTES); }

SCENE(unlocked_read) { REQUIRE(fread_unlocked(u, 1, BYTES, fdopen(input_file(), "r")) == BYTES); }

SCENE(raw_system_call) { REQUIRE(syscall(SYS_read, input_file(), u, BYTES) == BYTES); }

SCENE(scattered_read) {
    struct iovec halves[] = {{u, BYTES / 2}, {u + N / 2, BYTES / 2}};
    REQUIRE(readv(input_file(), halves, 2) == BYTES);
}

SCENE(received) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(send(ends[0], input, BYTES, 0) == BYTES && recv(ends[1], u, BYTES, MSG_WAITALL) == BYTES);
}

/* These calls use the middle of the array, and no hook stands before them. */
SCENE(names_and_structs) {
    char *name = (char *)(u + N / 4);
    REQUIRE(getcwd(name, 4096) && stat(name, (struct stat *)(u + N / 2)) == 0);
    REQUIRE(pipe((int *)(u + 3 * N / 4)) == 0);
    memcpy(u, input, BYTES);
}

static long own_read(int file, void *buffer, long bytes) {
    long result = SYS_read;
    __asm__ volatile("syscall" : "+a"(result) : "D"(file), "S"(buffer), "d"(bytes) : "rcx", "r11", "memory");
    return result;
}

SCENE(own_instruction) { REQUIRE(own_read(input_file(), u, BYTES) == BYTES); }

/* The buffer is behind two pointers, in a call that accscope has no description of. */
SCENE(undescribed_call) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && send(ends[0], input, 64, 0) == 64);
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &(struct iovec){u + N / 2 + 64, 64}, .msg_iovlen = 1}};
    REQUIRE(syscall(SYS_recvmmsg, ends[1], &message, 1, 0, NULL) == 1 && message.msg_len == 64);
    memcpy(u, input, BYTES);
}

/* libc makes the call on a thread of its own, which outlives the next directives. */
SCENE(listed_requests) {
    struct aiocb request = {.aio_fildes = input_file(), .aio_lio_opcode = LIO_READ, .aio_buf = u, .aio_nbytes = BYTES};
    REQUIRE(lio_listio(LIO_WAIT, &(struct aiocb *){&request}, 1, NULL) == 0 && aio_return(&request) == BYTES);
}

/* Only one half comes back, and is written out beside the stale half. */
SCENE(partly_written) {
#pragma acc update self(u[100:N / 2])
    FILE *file = tmpfile();
    REQUIRE(write(input_file(), u + 100, BYTES / 2) == BYTES / 2);
    REQUIRE(fwrite(u + 100, 1, BYTES / 2, file) == BYTES / 2 && fclose(file) == 0);
    memcpy(u, input, BYTES);
}

SCENE(errno_kept) {
    errno = EDOM;
    for (int i = 0; i < N; i++)
        ((volatile double *)u)[i] = input[i];
    REQUIRE(*(volatile int *)&errno == EDOM);
}

static void *fill_quarter(void *quarter) {
    for (int i = 0; i < N / 4; i++)
        ((double *)quarter)[i] = i;
    return NULL;
}

SCENE(threads) {
    pthread_t workers[4];
    for (int k = 0; k < 4; k++)
        REQUIRE(pthread_create(workers + k, NULL, fill_quarter, u + k * N / 4) == 0);
    for (int k = 0; k < 4; k++)
        pthread_join(workers[k], NULL);
}

static void *read_all(void *u) { return (void *)read(input_file(), u, BYTES); }

SCENE(thread_reads) {
    pthread_t reader;
    void *count;
    REQUIRE(pthread_create(&reader, NULL, read_all, u) == 0 && pthread_join(reader, &count) == 0);
    REQUIRE(count == (void *)BYTES);
}

static int orders[2], answers[2];

static void *serve(void *blocks_signals) {
    sigset_t all;
    sigfillset(&all);
    if (blocks_signals)
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (char *name, done; read(orders[0], &name, sizeof name) > 0; REQUIRE(write(answers[1], &done, 1) == 1))
        done = getcwd(name, 4096) != NULL;
    return NULL;
}

static void ask_server(double *u) {
    char *name = (char *)(u + N / 2), done;
    REQUIRE(write(orders[1], &name, sizeof name) > 0 && read(answers[0], &done, 1) == 1 && done);
    memcpy(u, input, BYTES);
}

/* The thread is older than the first directive, and is asleep in a call during each. */
static void with_server(void *blocks_signals) {
    pthread_t server;
    REQUIRE(pipe(orders) == 0 && pipe(answers) == 0 && pthread_create(&server, NULL, serve, blocks_signals) == 0);
    with_stale(ask_server);
    REQUIRE(pthread_cancel(server) == 0 && pthread_join(server, NULL) == 0);
}

void older_thread(void) { with_server(NULL); }

void thread_without_signals(void) { with_server(orders); }

static void *await_input(void *middle) {
    REQUIRE(write(answers[1], "", 1) == 1);
    return (void *)own_read(orders[0], middle, 8);
}

/* A kernel makes the array stale while another thread waits to read into it. */
SCENE(call_under_way) {
    pthread_t reader;
    void *count;
    REQUIRE(pipe(orders) == 0 && pipe(answers) == 0);
    REQUIRE(pthread_create(&reader, NULL, await_input, u + N / 2 + 64) == 0 && read(answers[0], &count, 1) == 1);
    usleep(20000);
    set_on_device(u);
    REQUIRE(write(orders[1], input, 8) == 8 && pthread_join(reader, &count) == 0 && count == (void *)8);
    memcpy(u, input, BYTES);
}

/* The page lies between the arrays that were protected in the parent. */
void child_crashes(void) {
    static double in_data[N];
    double *mapped = malloc(32 * BYTES);
    volatile char *forbidden = mmap(NULL, 1 << 22, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int status;
#pragma acc data copy(in_data, mapped[0:N])
    {
        set_on_device(in_data);
        set_on_device(mapped);
        if (fork() == 0)
            _exit(*forbidden = 0);
        REQUIRE(wait(&status) > 0);
    }
    printf("signal %d\n", WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

static volatile int is_over;

static void *set_handlers(void *unused) {
    while (!is_over)
        signal(SIGSEGV, SIG_DFL);
    return NULL;
}

/* Each child needs the lock on the handlers, which the other thread may have held at the fork. */
void forks_while_handlers_change(void) {
    static double u[N];
    pthread_t setter;
#pragma acc data copy(u)
    set_on_device(u);
    REQUIRE(pthread_create(&setter, NULL, set_handlers, NULL) == 0);
    for (int round = 0, status; round < 100; round++) {
        if (fork() == 0)
            _exit(alarm(60) || signal(SIGSEGV, SIG_DFL) != SIG_DFL);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
    is_over = 1;
    pthread_join(setter, NULL);
}

SCENE(forked) {
    int status;
    fflush(stdout);
    if (fork() == 0) {
        REQUIRE(read(input_file(), u, BYTES) == BYTES);
        _exit(u[N / 2] != N / 2);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    REQUIRE(system("true") == 0 && wait(NULL) == -1 && errno == ECHILD);
    memcpy(u, input, BYTES);
}

SCENE(blocked_signals) {
    sigset_t all, before, during;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    set_on_device(u);
    memcpy(u, input, BYTES);
    sigprocmask(SIG_SETMASK, &before, &during);
    REQUIRE(sigismember(&during, SIGUSR1));
}

static sigjmp_buf recovery;
static volatile sig_atomic_t caught;

static void recover(int number) {
    caught++;
    siglongjmp(recovery, number);
}

SCENE(own_segv_handler) {
    volatile char *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_handler = recover}, current;
    sigaction(SIGSEGV, &action, NULL);
    caught = 0;
    if (!sigsetjmp(recovery, 1))
        *forbidden = 1;
    set_on_device(u);
    memcpy(u, input, BYTES);
    sigaction(SIGSEGV, NULL, &current);
    REQUIRE(caught == 1 && current.sa_handler == recover);
    signal(SIGSEGV, SIG_DFL);
}

static void count(int number) { caught += number == SIGTRAP; }

SCENE(own_trap_handler) {
    signal(SIGTRAP, count);
    caught = 0;
    raise(SIGTRAP);
    __asm__ volatile("int3");
    for (int i = 0; i < N; i++)
        u[i] = input[i];
    REQUIRE(caught == 2);
    signal(SIGTRAP, SIG_IGN);
    set_on_device(u);
    memcpy(u, input, BYTES);
}

static double *volatile pending;

static void fill_pending(int number) { memcpy(pending, input, BYTES); }

SCENE(written_in_handler) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = fill_pending, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    pending = u;
    raise(SIGUSR1);
}

static void name_pending(int number) { caught = getcwd((char *)(pending + N / 2), 4096) != NULL; }

SCENE(call_in_handler) {
    signal(SIGUSR1, name_pending);
    pending = u, caught = 0;
    REQUIRE(raise(SIGUSR1) == 0 && caught);
    memcpy(u, input, BYTES);
}

static void count_calls(int number) { caught += number == SIGSYS; }

SCENE(own_sigsys_handler) {
    signal(SIGSYS, count_calls);
    caught = 0;
    REQUIRE(getppid() > 0 && raise(SIGSYS) == 0 && caught == 1);
    memcpy(u, input, BYTES);
}

static void tick(int number) { input[0] = 0; }

SCENE(interrupted) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int round = 0; round < 10; round++) {
        set_on_device(u);
        memcpy(u, input, BYTES);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* The program's own protection must outlast the watch. */
void own_protection(void) {
    double *u = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, recover);
#pragma acc data copy(u[0:N])
    set_on_device(u);
    mprotect(u, BYTES, PROT_READ);
#pragma acc data copyin(u[0:N])
    sum_on_device(u);
    if (!sigsetjmp(recovery, 1))
        ((volatile double *)u)[N / 2] = 1;
    printf("%d\n", caught);
}

static void *offload_alone(void *result) {
    double *u = malloc(BYTES);
    for (int round = 0; round < 5; round++) {
#pragma acc data copyout(u[0:N])
        set_on_device(u);
        *(double *)result += u[round];
    }
    free(u);
    return NULL;
}

void threads_offload(void) {
    pthread_t workers[4];
    double results[4] = {0};
    for (int k = 0; k < 4; k++)
        REQUIRE(pthread_create(workers + k, NULL, offload_alone, results + k) == 0);
    for (int k = 0; k < 4; k++) {
        pthread_join(workers[k], NULL);
        printf("%g\n", results[k]);
    }
}

/* A fault of the program's own still kills it. */
void crashes(void) {
    double *u = malloc(BYTES);
#pragma acc data copyin(u[0:N])
    {
        set_on_device(u);
        *(volatile int *)8 = 1;
    }
}
