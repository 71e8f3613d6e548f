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
void before_a_later_result(void) { overtake(3, 2); }
