// Containers and classes that own their data.
#include "common.h"
#include <numeric>
#include <vector>

struct Field {
    int length;
    double *cells;

    explicit Field(int count) : length(count), cells(new double[count]()) {
#pragma acc enter data copyin(this[0:1])
#pragma acc enter data copyin(cells[0:length])
    }

    ~Field() {
#pragma acc exit data delete(cells[0:length])
#pragma acc exit data delete(this[0:1])
        delete[] cells;
    }

    void raise() {
#pragma acc parallel loop present(this[0:1]) // @ method_reads stale-host cells|this->cells|field.cells
        for (int i = 0; i < length; i++)
            cells[i] += 1;
    }

    double total() {
#ifdef FIXED
#pragma acc update self(cells[0:length])
#endif
        return std::accumulate(cells, cells + length, 0.0);
    }
};

extern "C" void method_reads() {
    Field field(N);
    field.raise();
    printf("%g\n", field.total());
}

static double first_on_device(double value) {
    std::vector<double> samples(N, value);
    double *data = samples.data(), first;
#pragma acc enter data copyin(data[0:N]) // @ vector_destroyed host-freed-while-mapped data|samples
#pragma acc serial present(data[0:N]) copyout(first)
    first = data[0];
#ifdef FIXED
#pragma acc exit data delete(data[0:N])
#endif
    return first;
}

extern "C" void vector_destroyed() {
    double one = first_on_device(1), two = first_on_device(2);
    printf("%g %g\n", one, two);
}

extern "C" void vector_refilled() {
    std::vector<double> input(LARGE, 1);
    double *data = input.data(), sum = 0;
#pragma acc data copyin(data[0:LARGE])
    {
        std::iota(input.begin(), input.end(), 0);
#ifdef FIXED
#pragma acc update device(data[0:LARGE])
#endif
#pragma acc parallel loop reduction(+: sum) // @ vector_refilled stale-device data|input
        for (int i = 0; i < LARGE; i++)
            sum += data[i];
    }
    printf("%.17g\n", sum);
}

extern "C" void vector_grown() {
    std::vector<double> cells(N, 1);
    double *data = cells.data();
#pragma acc enter data copyin(data[0:N])
#pragma acc parallel loop present(data[0:N])
    for (int i = 0; i < N; i++)
        data[i] += i;
#ifdef FIXED
#pragma acc exit data copyout(data[0:N])
#endif
    cells.resize(3 * N, 2); // @ vector_grown stale-host data|cells
    show(cells.data(), 3 * N);
}
