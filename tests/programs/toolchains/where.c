/* Asks where it runs: in a kernel, in a kernel's team, and on the host meanwhile. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

/* Under names of their own, so that no compiler answers in the runtime's place. */
#pragma omp declare target
int is_initial_device(void) __asm__("omp_is_initial_device");
int device_num(void) __asm__("omp_get_device_num");
#pragma omp end declare target
int omp_get_initial_device(void);

static int is_on_host(void) { return is_initial_device() && device_num() == omp_get_initial_device(); }

void kernels(void) {
    for (int device = 0; device < 2; device++) {
        int initial = -1, number = -1, team = 0;
#pragma omp target device(device) map(from: initial, number) map(tofrom: team)
        {
            initial = is_initial_device(), number = device_num();
#pragma omp parallel for num_threads(3) reduction(+: team)
            for (int i = 0; i < 3; i++) team += !is_initial_device() && device_num() == device;
        }
        printf("%d %d %d, ", initial, number, team);
    }
    printf("%d\n", is_on_host());
}

#ifdef BYSTANDER
static sem_t begun, asked;

static void *bystander(void *unused) {
    sem_wait(&begun);
    printf("%d\n", is_on_host());
    sem_post(&asked);
    return NULL;
}

/* Only a kernel that is really host code can wait for a host thread like this. */
void meanwhile(void) {
    pthread_t thread;
    size_t first = (size_t)&begun, second = (size_t)&asked;
    sem_init(&begun, 0, 0), sem_init(&asked, 0, 0);
    pthread_create(&thread, NULL, bystander, NULL);
#pragma omp target
    sem_post((sem_t *)first), sem_wait((sem_t *)second);
    pthread_join(thread, NULL);
}
#endif
