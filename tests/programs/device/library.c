double level[2] = {3};
#pragma acc declare copyin(level)

double level_on_device(double host_value) {
    double result;
    level[0] = host_value;
#pragma acc serial copyout(result)
    result = level[0]++;
    return result;
}
