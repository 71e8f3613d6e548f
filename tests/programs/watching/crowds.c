/* One mistake among many queued downloads, or among many device addresses that the program holds. */
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

static double *rows[3000];

static void map(int count) {
    for (int j = 0; j < count; j++) {
        double *row = rows[j] = calloc(100, sizeof *row);
#pragma acc enter data copyin(row[0:100])
    }
}

static void unmap(int count) {
#pragma acc wait
    for (int j = 0; j < count; j++) acc_delete(rows[j], 100 * sizeof(double));
}

static void add_and_fetch(double *row, double amount) {
#pragma acc parallel loop present(row[0:100]) async(1)
    for (int i = 0; i < 100; i++) row[i] += amount;
#pragma acc update self(row[0:100]) async(1)
}

static void fetch_all(int count, int waits) {
    map(count);
    for (int j = 0; j < count; j++) add_and_fetch(rows[j], 1.1);
    if (waits) acc_wait_all();
    printf("%g\n", rows[count - 1][5]);
    unmap(count);
}

void one_of_many_downloads(void) { fetch_all(300, 0); }
void many_downloads_waited_for(void) { fetch_all(300, 1); }

void too_many_downloads(void) {
    map(3000);
    for (int j = 0; j < 3000; j++) acc_update_self_async(rows[j], 100 * sizeof(double), 1);
    unmap(3000);
}

void last_of_many_rounds(void) {
    map(1);
    for (int round = 1; round <= 300; round++) add_and_fetch(rows[0], round < 300 ? 0 : 1.1);
    printf("%g\n", rows[0][5]);
    unmap(1);
}

void one_of_many_addresses(void) {
    double *addresses[300];
    map(300);
    for (int j = 0; j < 300; j++) addresses[j] = acc_deviceptr(rows[j]);
    printf("%g\n", addresses[1][5]);
    unmap(300);
}
