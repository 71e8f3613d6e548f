/* An update brings a kernel's result, and also undoes the host's write to an element. */
#include <stdio.h>

static double field[N];

void beside_the_result(void) {
#pragma acc data copyin(field)
    {
        field[N - 1] = 1;
#pragma acc parallel loop present(field)
        for (int i = 0; i < N / 2; i++) field[i] = 2;
#pragma acc update self(field)
        printf("%g\n", field[0] + field[N - 1]);
    }
}

static void overtake(int written, int rounds) {
#pragma acc data copyin(field)
    {
        for (int round = 1; round <= rounds; round++) {
#pragma acc parallel loop present(field) async(1)
            for (int i = 0; i < N / 2; i++) field[i] = round + 0.1;
            if (round == 1) field[written] = 7.3;
#pragma acc wait
        }
#pragma acc update self(field)
        printf("%g\n", field[written]);
    }
}

void within_a_queued_result(void) { overtake(3, 1); }
void beside_a_queued_result(void) { overtake(N - 1, 1); }
void before_a_later_kernel(void) { overtake(3, 2); }

void uploaded_behind_its_kernels(void) {
#pragma acc data copy(field)
    {
        for (int round = 1; round <= 3; round++) {
#pragma acc parallel loop present(field) async(1)
            for (int i = 0; i < N / 2; i++) field[i] = round + 0.1;
            if (round != 2) continue;
            for (int i = 0; i < N; i++) field[i] = 7.3;
#pragma acc update device(field) async(1)
        }
#pragma acc wait
    }
    printf("%g\n", field[0] + field[N - 1]);
}
